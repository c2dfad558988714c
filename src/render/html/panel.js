// One run: its findings, its spaces, and the views of the space that is open.

const MOST_TABS = 10;

// What all panels share.
const page = { query: "", fold: true, panels: [], colors: new Map() };

// GPU memory is the scarcer, so it comes first unless the host has a warning.
function interest(entry) {
  return entry ? entry.urgency + { gpu: 300, host: 0, shm: -50 }[entry.kind] : -Infinity;
}

// Gives the timelines of two runs one axis of bytes.
function shareScale() {
  const timelines = page.panels.map((panel) => panel.timeline).filter(Boolean);
  timelines.forEach((timeline) => (timeline.least = 0));
  const least = Math.max(...timelines.map((timeline) => timeline.peak));
  if (timelines.length > 1)
    timelines.forEach((timeline) => Object.assign(timeline, { least }).draw());
}

class Panel {
  constructor(run, number, label) {
    Object.assign(this, {
      run,
      number,
      tabs: el("nav.spaces", { "aria-label": "Spaces" }),
      body: el("div.space"),
    });
    this.entries = run.sessions.flatMap((session, s) =>
      session.spaces.map((summary, index) => {
        return { ...summary, session: s, index, id: `space-${number}-${s}-${index}` };
      }),
    );
    this.entries.sort((a, b) => a.label.localeCompare(b.label, "en", { numeric: true }));
    const openRank = (session, index) => this.jump(this.entry(session, index));
    this.ranks = run.rankMaps.length ? new RanksView(run, openRank) : null;
    this.node = el(
      "div.panel",
      {},
      el(
        "div",
        {},
        headline(run, label),
        findingsSection(run, (finding) => this.showEvidence(finding)),
        notesSection(run, true),
      ),
      el("div", {}, this.ranks?.node, this.tabs),
      el("div", {}, this.body, notesSection(run, false)),
    );
  }

  start() {
    if (this.entries.length)
      this.open(
        this.entries.reduce((best, entry) => (interest(entry) > interest(best) ? entry : best)),
      );
    else
      show(
        this.body,
        el("div.card", {}, emptyNote("Nothing was recorded: this capture has no readings.")),
      );
  }

  entry(session, index) {
    return this.entries.find((entry) => entry.session === session && entry.index === index);
  }

  // Opens a space here, and its namesake in the other run.
  choose(entry) {
    this.open(entry);
    for (const other of page.panels.filter((panel) => panel !== this)) {
      const twin =
        other.entries.find(({ label }) => label === entry.label) ??
        other.entries.find(({ name }) => name === entry.name);
      if (twin) other.open(twin);
    }
    shareScale();
  }

  jump(entry) {
    this.choose(entry);
    this.body.scrollIntoView();
    this.timeline?.canvas.focus({ preventScroll: true });
  }

  turn(step) {
    const { entries } = this;
    if (entries.length)
      this.choose(entries.at((entries.indexOf(this.current) + step) % entries.length));
  }

  drawTabs() {
    if (this.entries.length < 2) return;
    const urgent = [...this.entries].sort(
      (a, b) => (b === this.current) - (a === this.current) || interest(b) - interest(a),
    );
    const shown = new Set(urgent.slice(0, this.entries.length > MOST_TABS ? 4 : MOST_TABS));
    const size = (entry) =>
      (entry.atLeast ? "at least " : "") +
      bytesText(entry.peak) +
      (entry.limit === null ? "" : ` of ${bytesText(entry.limit)}`);
    const tabs = this.entries
      .filter((entry) => shown.has(entry))
      .map((entry) => {
        const worst = this.findingsAbout(entry)[0];
        const mark =
          worst &&
          el(
            `span.${worst.severity}`,
            { title: worst.title },
            ` ${SEVERITY_MARKS[worst.severity]}`,
          );
        const timed = this.run.sessions[entry.session].timeline !== "none";
        const content = [
          el("span", {}, el("b", {}, entry.label, mark), el("span.dim", {}, size(entry))),
          timed && sparkline(entry.sketch),
        ];
        return button(content, () => this.choose(entry), {
          "aria-pressed": entry === this.current,
          "data-key": entry.id,
        });
      });
    const options =
      shown.size < this.entries.length &&
      this.entries.map((entry) => {
        return el(
          "option",
          { selected: entry === this.current ? "" : null },
          `${entry.label}: ${size(entry)}`,
        );
      });
    const onchange = ({ target }) => this.choose(this.entries[target.selectedIndex]);
    redraw(
      this.tabs,
      tabs,
      options && el("select", { "aria-label": "All spaces", "data-key": "all", onchange }, options),
    );
  }

  findingsAbout(entry) {
    return this.run.findings.filter(
      (finding) => finding.session === entry.session && finding.space === entry.index,
    );
  }

  open(entry) {
    if (entry === this.current) return;
    this.current = entry;
    const session = this.run.sessions[entry.session];
    if (!entry.space) {
      entry.space = new Space(entry.id, session, session.spaces[entry.index]);
      colorLines(
        entry.space,
        obtain(page.colors, entry.kind, () => new Map()),
      );
    }
    const space = (this.space = entry.space);
    this.timeline?.watcher.disconnect();
    const lacking = this.whyNoTimeline();
    const onPick = (time, reach) => this.pick(space.readingAt(time, reach), time);
    this.timeline = lacking
      ? null
      : new Timeline(space, this.findingsAbout(entry), onPick, (step) => this.step(step));
    this.lines = new LinesView((line) => this.select(line === this.selected ? null : line));
    this.views = { flame: new FlameView(), graph: new GraphView() };
    this.view ??= session.timeline === "none" ? "graph" : "flame";
    Object.assign(this, {
      selected: null,
      moment: el("div.row.moment"),
      stacks: el("section.card.stacks"),
    });

    this.drawTabs();
    const noLines = `No lines were recorded for ${entry.name}${session.origin ? ": this file has levels only" : ""}.`;
    show(
      this.body,
      el(
        "section.card",
        {},
        el(
          "div.row",
          {},
          el("h2", {}, entry.label),
          el("span", {}, space.summary),
          el("span.dim", {}, space.product),
        ),
        space.makeup
          ? makeupView(space)
          : [
              this.timeline?.node ?? emptyNote(lacking),
              space.sites.length ? [this.moment, this.lines.node] : emptyNote(noLines),
            ],
        space.brief &&
          el(
            "p.dim",
            {},
            "Shown in brief, to keep this file small. For all of it, report on its session alone: ",
            el("code", {}, `--session ${session.id}`),
          ),
      ),
      space.sites.length && this.stacks,
      holdersCard(space),
      phasesCard(space),
      processesCard(space),
      mappedCard(space),
    );
    const fullest = space.sampled.reduce(
      (best, each) => (each.total > (best?.total ?? 0) ? each : best),
      null,
    );
    this.reading = space.exact[PEAK] ?? space.exact[OOM] ?? fullest ?? space.exact[END];
    this.time = this.reading?.time ?? null;
    this.filter();
  }

  whyNoTimeline() {
    const { space } = this;
    const times = space.levels.flatMap((level) => level.times);
    if (space.session.timeline === "none")
      return "This file shows one moment, so there is no timeline.";
    if (!times.length) return "No sample was recorded, so there is no timeline.";
    const single = times.every((time) => space.duration - time < (space.session.interval || 1));
    if (single || !space.duration)
      return "The recording is one sample long, so there is no timeline.";
    return null;
  }

  // Follows a change to the search or the selected line.
  filter() {
    if (!this.space) return;
    const { sites } = this.space;
    this.found = new Set(
      page.query ? sites.filter((site) => siteMatches(site, page.query)) : sites,
    );
    this.wanted = (site) => this.found.has(site) && (!this.selected || site.line === this.selected);
    this.filtering = Boolean(page.query || this.selected);
    if (this.timeline) this.timeline.bands = listBands(this.space, this.wanted, this.filtering);
    this.draw();
  }

  select(line) {
    this.selected = line;
    this.filter();
  }

  pick(reading, time) {
    Object.assign(this, {
      reading,
      time: reading && reading.moment !== null ? reading.time : time,
    });
    this.timeline?.reveal(this.time);
    this.draw();
  }

  pickMoment(moment) {
    if (this.space?.exact[moment]) this.pick(this.space.exact[moment]);
  }

  step(direction) {
    const { readings } = this.space;
    const next =
      readings[clamp(readings.indexOf(this.reading) + direction, 0, readings.length - 1)];
    if (next) this.pick(next, next.time);
  }

  showView(view) {
    this.view = view;
    this.draw();
  }

  showEvidence(finding) {
    this.jump(this.entry(finding.session, finding.space));
    const { space, timeline } = this;
    const time = finding.to ?? finding.time;
    if (timeline) {
      const { from, to } = finding;
      timeline.stretch = from !== null && to !== null ? [from, to] : null;
      const brief = timeline.stretch && to - from < space.duration / 20;
      const margin = brief && Math.max(4 * (to - from), space.duration / 1000);
      timeline.setRange(...(brief ? [from - margin, to + margin] : timeline.whole));
    }
    const exact = { oom: OOM, killed: OOM, fragmentation: OOM, spike: PEAK, near_limit: PEAK }[
      finding.kind
    ];
    if (space.exact[exact]) this.pick(space.exact[exact]);
    else if (time !== null) this.pick(space.readingAt(time), time);
    this.select(finding.place ? space.findLine(finding) : null);
  }

  draw() {
    const { space, reading, timeline } = this;
    if (timeline) Object.assign(timeline, { picked: this.time }).draw();
    if (!space?.sites.length) return;
    this.drawMoment();
    const held = reading ? holdings(space, reading, this.wanted) : [];
    this.lines.update(
      held.map((each) => ({ ...each, matches: this.found.has(each.site) })),
      this.selected,
      page.query,
    );
    const tabs = [
      ["flame", "Flame graph"],
      ["graph", "Call graph"],
    ].map(([view, name]) => {
      return button(name, () => this.showView(view), {
        "aria-pressed": view === this.view,
        "data-key": view,
      });
    });
    const hint =
      this.view === "flame"
        ? "Click a frame to widen it."
        : "Click a function to see its callers and callees.";
    const view = this.views[this.view];
    redraw(
      this.stacks,
      el("div.row", {}, el("div.switch", {}, tabs), held.length && el("span.dim", {}, hint)),
      held.length ? view.node : emptyNote("No line is known to hold memory at this moment."),
    );
    if (held.length) view.update(held, page.fold, this.filtering);
  }

  drawMoment() {
    const { space, reading } = this;
    const choices =
      space.session.timeline === "none"
        ? []
        : ["Peak", "OOM", "End"].map((name, moment) => {
            const attributes = { "aria-pressed": reading?.moment === moment, "data-key": name };
            return space.exact[moment] && button(name, () => this.pickMoment(moment), attributes);
          });
    const total =
      reading &&
      holdings(space, reading, () => true).reduce((tally, each) => tally.add(each), new Tally());
    const why =
      "Lines are read less often than levels, so blocks that came and went between readings are missing.";
    const roles = Object.entries(space.roles[reading?.moment] ?? {}).filter(
      ([, percent]) => percent,
    );
    redraw(
      this.moment,
      el(
        "h3",
        { "aria-live": "polite" },
        reading
          ? `${total.text} allocated ${readingText(space, reading)}`
          : "Before the first reading of lines",
      ),
      roles.length &&
        el(
          "span.dim",
          {},
          space.kind === "host" ? "inferred, imports aside: " : "inferred: ",
          roles.map(([name, percent]) => `${percent}% ${name}`).join(", "),
        ),
      reading?.moment === null &&
        el("span.tag", { title: why }, "approximate: brief blocks may be missing"),
      this.selected &&
        button(`Showing ${this.selected.place} ✕`, () => this.select(null), {
          class: "link",
          "data-key": "clear",
        }),
      el("div.tools.switch", {}, choices),
    );
  }
}
