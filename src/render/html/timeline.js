// A space's timeline: zooming, picking, and what the pointer is over.

const SNAP_PIXELS = 4;

function eventMark(event) {
  if (event.kind === "warning" || event.kind === "critical") {
    const text = event.text + (event.count > 1 ? ` (the first of ${event.count})` : "");
    return { time: event.time, critical: false, alert: true, label: event.kind, text };
  }
  const verb = { refusal: "refused", kill: "OOM kill, using", vanished: "process vanished, using" }[
    event.kind
  ];
  const parts = [`${verb} ${bytesText(event.bytes)}`];
  if (event.place) parts.push(`at ${event.place}${event.inferred ? " (inferred)" : ""}`);
  if (event.count > 1) parts.push(`(the last of ${event.count})`);
  const critical = event.kind !== "vanished";
  return {
    time: event.time,
    critical,
    label: critical ? "OOM" : "vanished",
    text: parts.join(" "),
  };
}

function listMarks(space, findings) {
  const marks = space.events.map(eventMark);
  for (const { time, from, to, title, message } of findings) {
    const twin =
      from === null && marks.find((mark) => mark.time === time && !mark.judged && !mark.alert);
    if (twin) Object.assign(twin, { label: title, judged: true });
    else if ((from ?? time) !== null)
      marks.push({
        time: from ?? time,
        to,
        critical: false,
        label: title,
        text: message,
        judged: true,
      });
  }
  return marks.sort((a, b) => !a.judged - !b.judged || b.critical - a.critical);
}

function listLanes(space) {
  return space.lanes
    .filter((numbers) => numbers.length)
    .map((numbers) => {
      const bands = [];
      for (let i = 0; i < numbers.length; i += 4) {
        const [phase, start, length, count] = numbers.slice(i, i + 4);
        const name = space.phases[phase] ?? "several phases";
        bands.push({
          phase,
          start,
          end: start + length,
          name,
          label: count > 1 ? `${name} ×${count}` : name,
        });
      }
      return bands;
    });
}

// The stack, from the bottom up. What the search or the selection leaves out is not drawn.
function listBands(space, wanted, filtering) {
  const sites = space.sites.filter(wanted);
  const band = (name, color, test) => ({ name, color, bytes: space.total(sites.filter(test)) });
  const bands = space.lines
    .filter((line) => line.color)
    .map((line) => {
      return { line, ...band(briefPlace(line), line.color, (site) => site.line === line) };
    });
  // Steady lines go to the bottom, so that the others stand on level ground.
  for (const each of bands) {
    const samples = each.bytes.slice(END + 1);
    each.unrest =
      sum(samples.map((bytes, i) => Math.abs(bytes - (samples[i - 1] ?? 0)))) / (sum(samples) || 1);
  }
  bands.sort((a, b) => a.unrest - b.unrest);
  bands.unshift(band("<imports>", "imports", (site) => site.line.imports));
  const unknown = (site) => site.line.place === "<unknown>";
  bands.unshift(band("<unknown>", filtering ? "accent" : "others", unknown));
  bands.push(
    band(
      "other lines",
      filtering ? "accent" : "others",
      (site) => !site.line.color && !site.line.imports && !unknown(site),
    ),
  );
  return bands.filter((each) => each.bytes.some(Boolean));
}

class Timeline {
  // `onPick(time, reach)` is told of a click, and `onStep(direction)` of an arrow key.
  constructor(space, findings, onPick, onStep) {
    Object.assign(this, {
      space,
      onPick,
      bands: [],
      picked: null,
      stretch: null,
      least: 0,
      showLimit: null,
    });
    this.leastSpan = Math.min(
      space.session.timeline === "clock" ? SECOND / 1e4 : 4,
      space.duration,
    );
    this.whole = [0, space.duration];
    this.range = this.whole;
    this.lanes = listLanes(space);
    this.marks = listMarks(space, findings);
    this.styles = LEVEL_STYLES.filter(({ level }) => space.levels[level].times.length);
    // Other jobs, and on the host mappings that were never touched, can dwarf the job itself.
    const minor = ({ level }) =>
      level === EVERYONE || (level === RESERVED && space.kind === "host");
    const crowded = space.kind === "gpu" && space.levels[EVERYONE].peak > 1.1 * space.main?.peak;
    this.hidden = new Set(
      this.styles.filter((style) => {
        return minor(style) && space.levels[style.level] !== space.main && !crowded;
      }),
    );

    const arrow = (direction) => (event) =>
      event.shiftKey ? this.pan(direction / 5) : onStep(direction);
    this.canvas = el("canvas", {
      tabindex: 0,
      role: "application",
      "aria-label": `Timeline of ${space.name}: ${space.summary}. Arrow keys pick a moment; plus and minus zoom.`,
      style: { height: `${300 + this.lanes.length * LANE_HEIGHT}px` },
      onpointerdown: (event) => this.press(event),
      onpointermove: (event) => this.move(event),
      onpointerup: (event) => this.release(event),
      onpointercancel: () => this.leave(),
      onpointerleave: () => this.leave(),
      ondblclick: () => this.setRange(...this.whole),
      onwheel: (event) => this.wheel(event),
      onkeydown: (event) =>
        dispatchKey(event, {
          ArrowLeft: () => arrow(-1)(event),
          ArrowRight: () => arrow(1)(event),
          "+": () => this.zoom(0.5),
          "=": () => this.zoom(0.5),
          "-": () => this.zoom(2),
          0: () => this.setRange(...this.whole),
        }),
    });
    this.cursor = el("div.cursor", { hidden: "" });
    this.legend = el("div.legend");
    this.shown = el("span.range.dim");
    const tools = el(
      "div.tools",
      {},
      this.shown,
      button("+", () => this.zoom(0.5), { "aria-label": "Zoom in" }),
      button("−", () => this.zoom(2), { "aria-label": "Zoom out" }),
      button("All", () => this.setRange(...this.whole), { "aria-label": "Show the whole run" }),
    );
    this.node = el(
      "div.timeline",
      {},
      el("div.plot", {}, this.canvas, this.cursor),
      el("div.row", {}, this.legend, tools),
    );
    this.watcher = new ResizeObserver(() => this.draw());
    this.watcher.observe(this.canvas);
  }

  // The most that is drawn, without the limit.
  get peak() {
    const styles = this.styles.filter((style) => !this.hidden.has(style));
    return Math.max(...styles.map(({ level }) => this.space.levels[level].peak), this.least, 1);
  }

  get limitShown() {
    return this.space.limit !== null && (this.showLimit ?? this.space.limit < 2 * this.peak);
  }

  draw() {
    if (!this.canvas.clientWidth) return;
    const top = Math.max(this.peak, this.limitShown ? this.space.limit : 0) * 1.04;
    this.plot = new Plot(this.canvas, this.range, top, this.lanes.length);
    const styles = this.styles.filter((style) => !this.hidden.has(style));
    paintTimeline(prepareCanvas(this.canvas), this.plot, { ...this, styles });
    const [from, to] = this.range.map((time) =>
      momentText(this.space.session, time, this.plot.grain * 20),
    );
    const zoomed = this.range[1] - this.range[0] < this.whole[1];
    const hint = this.space.sites.length ? "Click to pick a moment, drag to zoom" : "Drag to zoom";
    show(this.shown, zoomed ? `${from} to ${to}` : hint);
    this.drawLegend();
  }

  drawLegend() {
    const key = (name, on, color, dash, toggle) => {
      const stroke = {
        d: "M0 5H22",
        stroke: `var(--${color})`,
        "stroke-width": 2,
        "stroke-dasharray": dash.join(" "),
      };
      const mark = svg("svg", { width: 22, height: 10 }, svg("path", stroke));
      const onclick = () => {
        toggle();
        this.draw();
      };
      return button([mark, name], onclick, { "aria-pressed": on, "data-key": name });
    };
    const keys = [...this.styles].reverse().map((style) => {
      const toggle = () => this.hidden.delete(style) || this.hidden.add(style);
      const node = key(
        this.levelName(style),
        !this.hidden.has(style),
        style.color,
        style.dash,
        toggle,
      );
      if (style.thin && this.space.sites.length) node.firstChild.replaceWith(swatch("var(--rest)"));
      return node;
    });
    const toggleLimit = () => (this.showLimit = !this.limitShown);
    redraw(
      this.legend,
      keys,
      this.space.limit !== null && key("limit", this.limitShown, "critical", [8, 4], toggleLimit),
    );
  }

  levelName({ level }) {
    const name = LEVEL_NAMES[level];
    if (level !== USED) return name;
    return (
      name +
      (this.space.wholeDevice ? " (whole device)" : this.space.usedInferred ? " (inferred)" : "")
    );
  }

  setRange(from, to) {
    const span = clamp(to - from, this.leastSpan, this.whole[1]);
    from = clamp((from + to - span) / 2, 0, this.whole[1] - span);
    this.range = [from, from + span];
    this.draw();
  }

  zoom(factor, around = this.plot.shows(this.picked) ? this.picked : sum(this.range) / 2) {
    this.setRange(...this.range.map((time) => around + (time - around) * factor));
  }

  pan(part) {
    this.setRange(...this.range.map((time) => time + part * (this.range[1] - this.range[0])));
  }

  // Pans, if need be, until a time is in view.
  reveal(time) {
    const half = (this.range[1] - this.range[0]) / 2;
    if (time !== null && (time < this.range[0] || time > this.range[1]))
      this.setRange(time - half, time + half);
  }

  // A plain wheel is left to scroll the page. A pinch arrives with the control key set.
  wheel(event) {
    const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (!event.ctrlKey && !event.metaKey && !sideways) return;
    event.preventDefault();
    if (sideways) this.pan((event.deltaX || event.deltaY) / this.plot.width);
    else this.zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), this.plot.time(event.offsetX));
  }

  press(event) {
    if (event.button) return;
    this.anchor = event.offsetX;
    this.canvas.setPointerCapture(event.pointerId);
  }

  move(event) {
    const { plot } = this;
    const [left, right] = [this.anchor ?? event.offsetX, event.offsetX]
      .map((x) => clamp(x, plot.left, plot.right))
      .sort((a, b) => a - b);
    this.cursor.hidden = false;
    Object.assign(this.cursor.style, {
      left: `${left}px`,
      width: `${right - left}px`,
      top: `${plot.ceiling}px`,
      height: `${plot.axis - plot.ceiling}px`,
    });
    showTip(event.clientX, event.clientY, this.describe(plot.time(event.offsetX)));
  }

  release(event) {
    const { anchor, plot } = this;
    this.leave();
    if (anchor === undefined) return;
    if (Math.abs(event.offsetX - anchor) <= SNAP_PIXELS)
      this.onPick(plot.time(anchor), SNAP_PIXELS * plot.grain);
    else this.setRange(...[anchor, event.offsetX].map((x) => plot.time(x)).sort((a, b) => a - b));
  }

  leave() {
    this.anchor = undefined;
    this.cursor.hidden = true;
    hideTip();
  }

  describe(time) {
    const { space, plot } = this;
    const row = (name, bytes, color) => {
      return el("tr", {}, el("td", {}, color && swatch(color), name), el("td.number", {}, bytes));
    };
    const phases = this.lanes.map(
      (lane) => lane.findLast((band) => band.start <= time && time <= band.end)?.label,
    );
    const marks = this.marks.filter(
      (mark) => Math.abs(mark.time - time) <= SNAP_PIXELS * plot.grain,
    );
    const levels = this.styles.map((style) => {
      return row(
        this.levelName(style),
        bytesText(space.levels[style.level].most(time, time + plot.grain)),
      );
    });
    const reading = space.readingAt(time, SNAP_PIXELS * plot.grain);
    const lines = reading ? sumByLine(holdings(space, reading, () => true)).slice(0, 6) : [];
    return [
      el("b", {}, momentText(space.session, time, plot.grain * 4)),
      el("div.dim", {}, phases.filter(Boolean).join(" / ")),
      marks
        .slice(0, 3)
        .map((mark) => el(mark.critical ? "div.critical" : "div.warning", {}, mark.text)),
      el("table", {}, levels),
      lines.length && el("div.dim.rule", {}, `Lines ${readingText(space, reading)}`),
      el(
        "table",
        {},
        lines.map((each) => row(each.line.place, each.text, lineColor(each.line))),
      ),
    ];
  }
}

function readingText(space, reading) {
  if (space.session.timeline === "none") return "when the file was written";
  const when = reading.time === null ? "" : momentText(space.session, reading.time);
  if (reading.moment === null) return `as sampled at ${when}`;
  const name = [
    "at the peak",
    "at the OOM",
    space.session.status === "running" ? "when last seen" : "at the end",
  ];
  return name[reading.moment] + (when && reading.moment !== END ? `, ${when}` : "");
}
