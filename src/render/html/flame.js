// The flame graph: callers above callees, each as wide as its bytes.

const FLAME_ROW = 24;
const FLAME_LETTER = 7.5;
const NARROWEST = 0.002;
const LABELLED = 0.03;

function frameTip(frame, tally, total) {
  return [
    el("b", {}, `${tally.text} · ${percentText(tally.bytes, total)}`),
    frame &&
      el(
        "div",
        {},
        frame.line === null ? frame.file || frame.place : `${frame.file}:${frame.line}`,
      ),
    frame?.line !== null && frame?.function && el("div.dim", {}, `in ${frame.function}`),
    frame?.source && el("code", {}, frame.source),
  ];
}

class FlameView {
  // The frames from the root to the node that fills the width.
  path = [];
  node = el("div.flame", {
    role: "group",
    "aria-label": "Flame graph",
    onkeydown: (event) => this.key(event),
  });

  update(held, fold, filtering) {
    this.root = callTree(held, fold);
    this.filtering = filtering;
    this.open(this.path.reduce((node, frame) => node.children.get(frame) ?? node, this.root));
  }

  open(top) {
    const focused = this.node.contains(document.activeElement);
    const chain = [];
    for (let node = top; node; node = node.parent) chain.unshift(node);
    this.path = chain.slice(1).map((node) => node.frame);
    this.top = top;
    this.cells = new Map();
    this.depth = 0;
    this.room = this.node.clientWidth;
    chain
      .slice(0, -1)
      .forEach((node, depth) => this.place(node, depth, 0, 1).classList.add("above"));
    this.spread(top, chain.length - 1, 0);
    show(this.node, [...this.cells.values()]);
    this.node.style.height = `${(this.depth + 1) * FLAME_ROW}px`;
    this.cells.get(top).tabIndex = 0;
    hideTip();
    if (focused) this.cells.get(top).focus({ preventScroll: true });
  }

  spread(node, depth, left) {
    const width = node.bytes / this.top.bytes;
    if (width < NARROWEST) return;
    this.place(node, depth, left, width);
    for (const child of largestFirst(node.children.values())) {
      this.spread(child, depth + 1, left);
      left += child.bytes / this.top.bytes;
    }
  }

  place(node, depth, left, width) {
    const { frame, line } = node;
    const style = {
      left: `${100 * left}%`,
      width: `${100 * width}%`,
      top: `${depth * FLAME_ROW}px`,
    };
    if (line?.color) style["--fill"] = line.color;
    const classes = [
      line?.color && "colored",
      frame?.kind === "library" && "library",
      this.filtering && !node.matched && "faded",
    ];
    const attributes = { role: "button", tabindex: -1, style, onclick: () => this.open(node) };
    const cell = el(
      `div.${classes.filter(Boolean).join(".")}`,
      { ...attributes, ...withTip(() => frameTip(frame, node, this.root.bytes)) },
      width > LABELLED && [
        el("b", {}, frame ? this.fitted(frame, width) : "all"),
        " ",
        el("span", {}, node.text),
        " ",
        frame && el("code", {}, frameText(frame)),
      ],
    );
    if (width <= LABELLED) cell.ariaLabel = `${frame.place} ${node.text}`;
    this.depth = Math.max(this.depth, depth);
    this.cells.set(node, cell);
    return cell;
  }

  // A place that is cut at its end would show part of a number, and so another line.
  fitted(frame, width) {
    const place = briefPlace(frame);
    const room = Math.floor((width * this.room - 20) / FLAME_LETTER);
    if (frame.line === null || place.length <= room) return place;
    const number = `:${frame.line}`;
    const kept = room - number.length - 1;
    return kept < 0 ? "…" : `${place.slice(0, kept)}…${number}`;
  }

  key(event) {
    const node = [...this.cells.keys()].find((each) => this.cells.get(each) === event.target);
    const below = (parent) =>
      largestFirst(parent?.children.values() ?? []).filter((each) => this.cells.has(each));
    const siblings = below(node.parent);
    const go = (target) => () => this.cells.get(target)?.focus();
    dispatchKey(event, {
      ArrowUp: go(node.parent),
      ArrowDown: go(below(node)[0]),
      ArrowLeft: go(siblings[siblings.indexOf(node) - 1]),
      ArrowRight: go(siblings[siblings.indexOf(node) + 1]),
      Enter: () => this.open(node),
      Escape: () => this.open(this.root),
    });
  }
}
