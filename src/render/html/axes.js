// Ticks at round values, each labelled with its unit.

const CLOCK_STEPS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400,
];

// The least of 1, 2 or 5 times a power of ten that is at least `least`.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

function multiples(from, to, step) {
  const values = [];
  for (let i = Math.ceil(from / step); i * step <= to; i++) values.push(i * step);
  return values;
}

function byteTicks(top, count) {
  const unit = byteUnit(top);
  const step = Math.max(roundStep(top / unit.size / count) * unit.size, 1);
  return multiples(0, top, step).map((value) => {
    return { value, label: `${Number((value / unit.size).toFixed(2))} ${unit.name}` };
  });
}

function timeTicks(session, from, to, count) {
  const least = Math.max((to - from) / count, 1);
  let step = roundStep(least);
  if (session.timeline === "clock" && least > SECOND) {
    const day = CLOCK_STEPS.at(-1) * SECOND;
    step =
      (CLOCK_STEPS.find((seconds) => seconds * SECOND >= least) ?? 0) * SECOND ||
      roundStep(least / day) * day;
  }
  return multiples(from, to, step).map((value) => ({
    value,
    label: momentText(session, value, step),
  }));
}

// Draws the labels of a time axis that runs from `left` to `right`, below `y`.
function paintTimeAxis(context, session, [from, to], left, right, y) {
  context.textAlign = "center";
  for (const { value, label } of timeTicks(session, from, to, Math.max((right - left) / 110, 2))) {
    const x = Math.round(left + ((value - from) / (to - from)) * (right - left));
    const half = context.measureText(label).width / 2;
    context.fillRect(x, y, 1, 4);
    context.fillText(label, clamp(x, half, context.canvas.clientWidth - half), y + 14);
  }
}
