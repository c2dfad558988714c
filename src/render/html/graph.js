// The call graph, weighted by bytes, and the table of own and cumulative memory.

const GRAPH_FUNCTIONS = 40;
const TABLE_FUNCTIONS = 50;

function shorten(text, room, keepEnd = false) {
  const letters = [...text];
  if (letters.length <= room) return text;
  return keepEnd
    ? `…${letters.slice(1 - room).join("")}`
    : `${letters.slice(0, room - 1).join("")}…`;
}

// A curve that leaves one box at its foot and enters the other at its head.
function routePath({ route, back }) {
  const half = BOX.height / 2;
  const aside = back ? BOX.width / 3 : 0;
  const parts = [`M${route[0].x + aside} ${route[0].y + half + (back ? 7 : 0)}`];
  for (let i = 1; i < route.length; i++) {
    const last = i + 1 === route.length;
    const [from, to] = [route[i - 1].x + (i === 1 ? aside : 0), route[i].x + (last ? aside : 0)];
    const middle = route[i].y - BOX.pitch / 2;
    parts.push(
      `C${from} ${middle} ${to} ${middle - 6} ${to} ${route[i].y - half - (last && !back ? 7 : 0)}`,
    );
    if (!last) parts.push(`V${route[i].y + half}`);
  }
  return parts.join("");
}

class GraphView {
  order = "own";
  selected = null;

  constructor() {
    this.picture = svg("svg", {
      tabindex: 0,
      role: "group",
      "aria-label": "Call graph. Arrow keys pan; plus and minus zoom.",
      onpointerdown: () => (this.dragged = 0),
      onpointermove: (event) => this.drag(event),
      onwheel: (event) => this.wheel(event),
      onkeydown: (event) =>
        dispatchKey(event, {
          ArrowLeft: () => this.pan(60, 0),
          ArrowRight: () => this.pan(-60, 0),
          ArrowUp: () => this.pan(0, 60),
          ArrowDown: () => this.pan(0, -60),
          "+": () => this.zoom(0.8),
          "=": () => this.zoom(0.8),
          "-": () => this.zoom(1.25),
          0: () => this.look(this.bounds),
        }),
    });
    this.caption = el("span.dim");
    this.list = el("div.functions");
    const tools = el(
      "div.tools",
      {},
      button("+", () => this.zoom(0.8), { "aria-label": "Zoom the graph in" }),
      button("−", () => this.zoom(1.25), { "aria-label": "Zoom the graph out" }),
      button("Fit", () => this.look(this.bounds)),
    );
    this.node = el(
      "div.graph",
      {},
      this.picture,
      el("div.row", {}, this.caption, tools),
      this.list,
    );
  }

  update(held, fold, filtering) {
    const { functions, paths } = sumByFunction(held, fold);
    Object.assign(this, { functions, filtering, total: sum(held.map((each) => each.bytes)) });
    // A function that allocates much must not lose its place to a long chain of callers.
    const merit = (entry) => entry.bytes + 8 * entry.own.bytes;
    this.kept = functions
      .filter((entry) => entry.bytes >= this.total / 500)
      .sort((a, b) => merit(b) - merit(a));
    this.kept = (this.kept.length ? this.kept : functions).slice(0, GRAPH_FUNCTIONS);
    this.calls = listCalls(paths, this.kept);
    Object.assign(this, layOut(this.kept, this.calls));
    const left = functions.length - this.kept.length;
    show(
      this.caption,
      "Arrows are as thick as their bytes; shading is own memory. Drag to pan.",
      left && ` ${plural(left, "smaller function")} left out; dashed arrows pass through them.`,
    );
    this.draw();
    // A tall graph opens at its top and stays legible, rather than shrinking to fit.
    const [x, y, width, height] = this.bounds;
    const room = Math.min(height, Math.max((height * this.picture.clientWidth) / width, 240), 720);
    this.picture.style.height = `${room}px`;
    this.look([x, y, width, Math.min(height, room / 0.7)]);
  }

  select(key) {
    if (this.dragged > 4) return;
    this.selected = this.selected === key ? null : key;
    this.draw();
  }

  draw() {
    const chosen = this.functions.find((entry) => entry.key === this.selected);
    const touches = (call) => call.from === chosen || call.to === chosen;
    const near = new Set([
      chosen,
      ...this.calls.filter(touches).flatMap((call) => [call.from, call.to]),
    ]);
    const faded = (entry) => (chosen ? !near.has(entry) : this.filtering && !entry.matched);
    const head = {
      viewBox: "0 0 8 12",
      refX: 1,
      refY: 6,
      markerWidth: 8,
      markerHeight: 12,
      markerUnits: "userSpaceOnUse",
    };
    redraw(
      this.picture,
      svg(
        "marker",
        { id: "arrow", orient: "auto-start-reverse", ...head },
        svg("path", { d: "M0 0L8 6L0 12z" }),
      ),
      this.calls.map((call) =>
        this.drawCall(call, chosen ? !touches(call) : faded(call.from) || faded(call.to)),
      ),
      this.kept.map((entry) => this.drawFunction(entry, faded(entry))),
    );
    this.drawTable();
  }

  drawCall(call, faded) {
    const share = call.bytes / this.total;
    const stroke = {
      d: routePath(call),
      "stroke-width": 1 + 8 * share,
      "stroke-dasharray": call.indirect ? "6 4" : null,
      [call.back ? "marker-start" : "marker-end"]: "url(#arrow)",
    };
    const [from, to] = call.route;
    const at = {
      x: (from.x + to.x) / 2 + (call.back ? BOX.width / 3 : 0) + 10,
      y: from.y + BOX.pitch / 2,
    };
    const tip = () => [
      el("b", {}, bytesText(call.bytes)),
      el("div", {}, `${call.from.name} → ${call.to.name}`),
    ];
    return svg(
      "g",
      { class: faded ? "call faded" : "call", ...withTip(tip) },
      svg("path", stroke),
      share >= 0.02 && svg("text", at, bytesText(call.bytes)),
    );
  }

  drawFunction(entry, faded) {
    const { x, y } = this.places.get(entry);
    const box = {
      x: -BOX.width / 2,
      y: -BOX.height / 2,
      width: BOX.width,
      height: BOX.height,
      rx: 6,
    };
    const figures =
      entry.own.bytes && entry.own.bytes < entry.bytes
        ? `${entry.own.text} of ${entry.text}`
        : `${entry.text} · ${percentText(entry.bytes, this.total)}`;
    const tip = () => [
      el("b", {}, entry.name),
      el("div", {}, entry.frame.file),
      el("div", {}, `own ${entry.own.text}, cumulative ${entry.text}`),
    ];
    const attributes = {
      class: `box${faded ? " faded" : ""}${entry.key === this.selected ? " selected" : ""}`,
      role: "button",
      transform: `translate(${x} ${y})`,
      ...pressable(entry.key, () => this.select(entry.key)),
      ...withTip(tip),
    };
    return svg(
      "g",
      attributes,
      svg("rect", box),
      svg("rect", {
        ...box,
        class: "heat",
        "fill-opacity": 0.7 * Math.sqrt(entry.own.bytes / this.total),
      }),
      svg("text", { y: -12, class: "name" }, shorten(entry.name, 22)),
      svg(
        "text",
        { y: 4, class: "file" },
        shorten(entry.file.replace(/^.*\/(?=.*\/)/, ""), 26, true),
      ),
      svg("text", { y: 20 }, figures),
    );
  }

  drawTable() {
    const size = (entry) => (this.order === "own" ? entry.own.bytes : entry.bytes);
    const sorted = this.functions
      .filter((entry) => !this.filtering || entry.matched)
      .sort((a, b) => size(b) - size(a));
    const heading = (label, order) => {
      const sort = () => {
        this.order = order;
        this.drawTable();
      };
      return el(
        "th.number",
        { "aria-sort": this.order === order ? "descending" : null },
        button(label, sort, { class: "link", "data-key": order }),
      );
    };
    const cells = (tally, color) => [
      bytesCell(tally.bytes, tally.estimated),
      el("td.share", {}, shareBar(tally.bytes, this.total, color)),
      el("td.number.dim", {}, percentText(tally.bytes, this.total)),
    ];
    const rows = sorted.slice(0, TABLE_FUNCTIONS).map((entry) => {
      const choose = () => {
        this.dragged = 0;
        this.select(entry.key);
        const place = this.places.get(entry);
        if (place && this.view[3] < this.bounds[3])
          this.look([
            place.x - this.view[2] / 2,
            place.y - this.view[3] / 2,
            ...this.view.slice(2),
          ]);
      };
      return el(
        entry.key === this.selected ? "tr.selected" : "tr",
        pressable(entry.key, choose),
        cells(entry.own, LINE_COLORS[1]),
        cells(entry, LINE_COLORS[0]),
        el("td.place", {}, entry.name),
        el("td.source.dim", { title: entry.frame.file }, entry.file),
      );
    });
    redraw(
      this.list,
      el(
        "h3",
        {},
        sorted.length > rows.length
          ? `Top ${rows.length} of ${sorted.length} functions`
          : "Functions",
      ),
      table(
        "pick",
        [
          heading("Own", "own"),
          "",
          "",
          heading("Cumulative", "cumulative"),
          "",
          "",
          "Function",
          "File",
        ],
        rows,
      ),
    );
  }

  look(view) {
    this.view = view;
    this.picture.setAttribute("viewBox", view.join(" "));
  }

  pan(right, down) {
    const scale = this.picture.getScreenCTM().a;
    const [x, y, ...size] = this.view;
    this.look([x - right / scale, y - down / scale, ...size]);
  }

  zoom(
    factor,
    around = { x: this.view[0] + this.view[2] / 2, y: this.view[1] + this.view[3] / 2 },
  ) {
    const [x, y, width, height] = this.view;
    factor = clamp(
      factor,
      BOX.height / height,
      (4 * Math.max(this.bounds[2], this.bounds[3])) / height,
    );
    this.look([
      around.x + (x - around.x) * factor,
      around.y + (y - around.y) * factor,
      width * factor,
      height * factor,
    ]);
  }

  drag(event) {
    if (!(event.buttons & 1)) return;
    this.dragged += Math.hypot(event.movementX, event.movementY);
    this.pan(event.movementX, event.movementY);
  }

  wheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(
      this.picture.getScreenCTM().inverse(),
    );
    this.zoom(Math.exp(clamp(event.deltaY, -40, 40) / 200), point);
  }
}
