"""Read pictures back, so that tests see what a reader would."""

import re
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


def parsed(diagram):
    return ElementTree.fromstring(diagram.svg())


def groups(root, css_class):
    return [g for g in root.iter(f"{SVG}g") if css_class in g.get("class", "").split()]


def texts(element):
    return [each.text or "" for each in element.iter(f"{SVG}text")]


def words(diagram):
    return "".join(texts(parsed(diagram)))


def cards(diagram):
    """Find the cards by the name that each starts with."""
    return {texts(card)[0].split(" = ")[0]: card for card in groups(parsed(diagram), "node")}


def numbers(card, part):
    (group,) = groups(card, part)
    return [float(text.replace("−", "-")) for text in texts(group)]


def points(element):
    shapes = (each.get("points") or each.get("d") or "" for each in element.iter())
    return [(float(x), float(y)) for s in shapes for x, y in re.findall(r"([-\d.]+),([-\d.]+)", s)]


def box(element):
    xs, ys = zip(*points(element), strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def overlap(a, b):
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def size(diagram):
    root = parsed(diagram)
    return float(root.get("width")), float(root.get("height"))
