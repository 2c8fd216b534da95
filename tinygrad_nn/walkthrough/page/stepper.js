// Every stepper on a page carries this script, so it starts only those not yet running.
document.querySelectorAll(".tn-stepper:not(.tn-ready)").forEach((root) => {
  const SMALLEST_SCALE = 0.6; // below this the numbers cannot be read, so scroll instead
  const LARGEST_SCALE = 1.25;
  const PLAY_MILLISECONDS = 1800;

  const all = (selector) => [...root.querySelectorAll(selector)];
  const button = (action) => root.querySelector(`[data-action="${action}"]`);
  const frames = all(".tn-frame");
  const states = frames.map((frame) => JSON.parse(frame.dataset.state));
  const last = frames.length - 1;
  const slider = root.querySelector("input");
  const graph = root.querySelector(".tn-graph");
  const theme = root.closest(".tn-explain");
  let position = 0;
  let timer = null;

  function mark(name, selectors) {
    all(`.tn-graph .${name}`).forEach((element) => element.classList.remove(name));
    selectors.flatMap(all).forEach((element) => element.classList.add(name));
  }

  function show(wanted) {
    position = Math.max(0, Math.min(last, wanted));
    const state = states[position];
    const card = (n) => `.card-${n}`;
    frames.forEach((frame, n) => frame.classList.toggle("tn-current", n === position));
    frames[position].classList.toggle("tn-backward", state.backward);
    frames[position].parentElement.scrollTop = 0;
    root.classList.toggle("tn-is-backward", state.backward);
    mark("tn-no-value", state.blankValues.map(card));
    mark("tn-no-gradient", state.blankGradients.map(card));
    mark("tn-lit", [card(state.active), ...state.edges.map(([a, b]) => `.edge-${a}-${b}`)]);
    slider.value = position;
    const pass = state.backward ? "Backward" : "Forward";
    root.querySelector("output").textContent = `${pass} · ${position + 1} / ${last + 1}`;
    ["first", "previous"].forEach((action) => (button(action).ariaDisabled = position === 0));
    ["next", "last"].forEach((action) => (button(action).ariaDisabled = position === last));
    centre();
  }

  // Scroll the graph alone: scrollIntoView would move the whole notebook.
  function centre() {
    const boxes = all(".node.tn-lit").map((node) => node.getBoundingClientRect());
    const box = boxes.find((each) => each.width > 0);
    if (!box) return;
    const view = graph.getBoundingClientRect();
    graph.scrollBy({
      left: (box.left + box.right - view.left - view.right) / 2,
      top: (box.top + box.bottom - view.top - view.bottom) / 2,
    });
  }

  function fit() {
    for (const svg of all(".tn-graph svg")) {
      const { width, height } = svg.viewBox.baseVal;
      const room = Math.min((graph.offsetWidth - 16) / width, (graph.offsetHeight - 16) / height);
      const scale = Math.max(SMALLEST_SCALE, Math.min(LARGEST_SCALE, room));
      svg.style.width = `${width * scale}px`;
      svg.style.height = `${height * scale}px`;
    }
    centre();
  }

  function pause() {
    clearInterval(timer);
    timer = null;
    button("play").textContent = "Play";
  }

  function play() {
    if (timer) return pause();
    show(position === last ? 0 : position + 1);
    button("play").textContent = "Pause";
    timer = setInterval(() => {
      show(position + 1);
      if (position === last || !root.isConnected) pause();
    }, PLAY_MILLISECONDS);
  }

  function go(wanted) {
    pause();
    show(wanted);
  }

  // The style sheet follows the system or the notebook. The picture follows the style sheet.
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  function isDark() {
    const scheme = getComputedStyle(theme).colorScheme;
    return scheme === "dark" || (scheme !== "light" && systemIsDark.matches);
  }
  const matchPicture = () => root.classList.toggle("tn-is-dark", isDark());

  const actions = {
    first: () => go(0),
    previous: () => go(position - 1),
    next: () => go(position + 1),
    last: () => go(last),
    play,
    theme() {
      theme.style.colorScheme = isDark() ? "light" : "dark";
      matchPicture();
    },
  };
  const keys = { ArrowLeft: "previous", ArrowRight: "next", Home: "first", End: "last", " ": "play" };

  // In a notebook the keys go to the stepper that has the focus.
  const hasPageToItself = document.documentElement.classList.contains("tn-page");
  (hasPageToItself ? document : root).addEventListener("keydown", (event) => {
    const pressesButton = event.key === " " && event.target.matches("button");
    if (!keys[event.key] || pressesButton || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    actions[keys[event.key]]();
  });
  all("button").forEach((each) => each.addEventListener("click", actions[each.dataset.action]));
  slider.addEventListener("input", () => go(slider.valueAsNumber));
  graph.addEventListener("click", (event) => {
    const node = event.target.closest(".node");
    const n = states.findLastIndex((state) => node?.classList.contains(`card-${state.active}`));
    if (n >= 0) go(n);
  });
  systemIsDark.addEventListener("change", matchPicture);
  new MutationObserver(matchPicture).observe(document.body, { attributes: true });
  new ResizeObserver(fit).observe(graph);

  slider.max = last;
  root.classList.add("tn-ready");
  matchPicture();
  show(0);
});
