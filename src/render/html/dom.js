// Builds elements. Strings only ever become text nodes or attribute values, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.entries(value).forEach((rule) => node.style.setProperty(...rule));
    else if (value !== null && value !== undefined) node.setAttribute(name, value);
  }
  return show(node, children);
}

// Replaces a node's children. Nested arrays are flattened, and whatever is falsy is left out.
function show(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

// `name` is a tag and its classes: "td.number.dim".
function el(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  return fill(node, attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function button(label, onclick, attributes = {}) {
  return el("button", { type: "button", onclick, ...attributes }, label);
}

function table(name, headings, rows) {
  const head = headings.map((heading) =>
    heading instanceof Node ? heading : el("th", {}, heading),
  );
  return el(`table.${name}`, {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, rows));
}

function numberHeading(label) {
  return el("th.number", {}, label);
}

function bytesCell(bytes, estimated = false) {
  const title = estimated ? "An estimate: small blocks are sampled" : exactText(bytes);
  return el("td.number", { title }, bytes === null ? "–" : bytesText(bytes, estimated));
}

function shareBar(part, whole, color) {
  const style = { width: `${whole ? (100 * part) / whole : 0}%`, background: color };
  return el("span.bar", {}, part && el("span", { style }));
}

function emptyNote(text) {
  return el("p.empty", {}, text);
}

// Redraws a container, and gives the focus back to the element with the same data-key.
function redraw(container, ...children) {
  const key = container.contains(document.activeElement) && document.activeElement.dataset.key;
  show(container, children);
  if (key)
    [...container.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key)?.focus();
}

// Attributes that make a row or a shape act as a button.
function pressable(key, action) {
  const onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    action();
  };
  return { tabindex: 0, "data-key": key, onclick: action, onkeydown };
}

// Runs the action that a table has for the key, if any.
function dispatchKey(event, actions) {
  if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  event.stopPropagation();
  actions[event.key]();
}

// A sketch has a character for each column: "?" is 0, "~" is 1, and a space is unknown.
function sketchValues(sketch) {
  return Array.from(sketch, (cell) => (cell === " " ? null : (cell.charCodeAt(0) - 63) / 63));
}

function sparkline(sketch) {
  const steps = sketchValues(sketch).map((value, i) => `V${1 - (value ?? 0)}H${i + 1}`);
  const shape = { viewBox: `0 0 ${sketch.length} 1`, preserveAspectRatio: "none" };
  return svg(
    "svg",
    { class: "spark", "aria-hidden": true, ...shape },
    svg("path", { d: `M0 1${steps.join("")}V1Z` }),
  );
}

function showTip(x, y, ...children) {
  const tip = show(document.getElementById("tip"), children);
  tip.hidden = false;
  const left = x + 16 + tip.offsetWidth > innerWidth - 16 ? x - 16 - tip.offsetWidth : x + 16;
  tip.style.left = `${Math.max(left, 4)}px`;
  tip.style.top = `${clamp(y + 16, 4, Math.max(innerHeight - tip.offsetHeight - 4, 4))}px`;
}

function hideTip() {
  document.getElementById("tip").hidden = true;
}

// Attributes that show `content()` beside the pointer, or beside the element when keys reach it.
function withTip(content) {
  const onfocus = ({ target }) => {
    const box = target.getBoundingClientRect();
    if (target.matches(":focus-visible")) showTip(box.left, box.bottom - 10, content());
  };
  const onpointermove = (event) => showTip(event.clientX, event.clientY, content());
  return { onpointermove, onfocus, onpointerleave: hideTip, onblur: hideTip };
}

// Sizes a canvas for the screen's density, and returns its context, which counts CSS pixels.
function prepareCanvas(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

// Controls and direction overrides in users' text could disguise the text around them.
function readBlock(id) {
  const text = document.getElementById(id).textContent;
  return JSON.parse(text.replace(/[\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g, "\ufffd"));
}
