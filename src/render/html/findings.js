// A run's headline, verdicts and notes.

const FIRST_FINDINGS = 4;
const SEVERITY_MARKS = { critical: "✕", warning: "▲", info: "●" };

// The program's directory says least.
function briefTitle(run) {
  return run.title.replace(/^\/\S*\//, "");
}

function headline(run, label) {
  const session = run.sessions[run.lead];
  const critical = run.findings[0]?.severity === "critical";
  const facts = [
    run.sessions.length === 1 && session.host,
    session.started,
    !session.origin && `session ${session.id.slice(0, 8)}`,
  ];
  const subject = el("code", { title: run.title }, briefTitle(run));
  return el(
    "div.headline",
    {},
    el(
      "h1",
      {},
      label && el("span.tag", {}, label),
      subject,
      el(critical ? "span.critical" : "span.outcome", {}, run.outcome),
    ),
    el("p.dim", {}, facts.filter(Boolean).join(" · ")),
  );
}

// A key ends with its unit: "growth_bytes_per_second", "from_seconds".
function evidenceText([key, value]) {
  const [, name, unit] = key.match(/^(.*?)(?:_?(bytes_per_second|bytes|seconds|percent))?$/);
  const figure =
    {
      bytes_per_second: () => `${bytesText(value)}/s`,
      bytes: () => bytesText(value),
      seconds: () => timeText(value),
      percent: () => `${value}%`,
    }[unit]?.() ?? value.toLocaleString("en");
  return el("span", {}, `${name.replaceAll("_", " ") || "rate"} `, el("b", {}, figure));
}

function findingCard(run, finding, onShow) {
  const session = run.sessions[finding.session];
  const where = [
    run.sessions.length > 1 && session.host,
    session.spaces[finding.space]?.name,
    finding.rank !== null && `rank ${finding.rank}`,
    finding.phase,
  ];
  return el(
    `article.finding.is-${finding.severity}`,
    {},
    el(
      "div",
      {},
      el(
        `h2.${finding.severity}`,
        {},
        el(
          "span",
          { role: "img", "aria-label": finding.severity },
          SEVERITY_MARKS[finding.severity],
        ),
        " ",
        finding.title,
      ),
      el("p.dim", {}, where.filter(Boolean).join(" · ")),
    ),
    el(
      "div",
      {},
      el("p", {}, finding.message),
      finding.advice && el("p.advice", {}, finding.advice),
      finding.source &&
        el("p", {}, el("code.quote", {}, el("span.dim", {}, `${finding.place}  `), finding.source)),
      el("p.evidence.dim", {}, Object.entries(finding.evidence).map(evidenceText)),
    ),
    finding.space !== null && button("Show evidence", () => onShow(finding)),
  );
}

function findingsSection(run, onShow) {
  const cards = run.findings.map((finding) => findingCard(run, finding, onShow));
  // Mere information waits behind warnings, so that the timeline stays in sight.
  const grave = run.findings.filter((finding) => finding.severity !== "info").length;
  const rest = cards.splice(Math.min(grave || 2, FIRST_FINDINGS));
  const titles = [...new Set(run.findings.slice(cards.length).map((finding) => finding.title))];
  const missing = run.findingCount - run.findings.length;
  return el(
    "section.findings",
    { "aria-label": "Findings" },
    cards.length ? cards : el("p.calm", {}, "No findings."),
    rest.length &&
      el(
        "details",
        {},
        el("summary", {}, `${plural(rest.length + missing, "more finding")}: ${titles.join(", ")}`),
        rest,
        missing && el("p.dim", {}, `The last ${missing} are in floodmark report --json.`),
      ),
  );
}

function notesSection(run, warning) {
  const notes = run.notes
    .filter((note) => note.warning === warning)
    .map((note) => el("li", {}, note.text));
  const rest = notes.splice(FIRST_FINDINGS);
  return (
    notes.length &&
    el(
      warning ? "section.notes.doubts" : "section.notes.dim",
      {},
      el("ul", {}, notes),
      rest.length &&
        el("details", {}, el("summary", {}, plural(rest.length, "more note")), el("ul", {}, rest)),
    )
  );
}
