// Lays a call graph out in layers, callers above callees.

const BOX = { width: 184, height: 58, gap: 18, pitch: 104 };

// The calls among `kept`. One that passes through a function left out is indirect.
function listCalls(paths, kept) {
  const numbers = new Map(kept.map((entry, i) => [entry, i]));
  const calls = new Map();
  for (const { path, bytes } of paths) {
    const stops = path
      .map((entry, at) => ({ entry, at }))
      .filter(({ entry }) => numbers.has(entry));
    const seen = new Set();
    for (let i = 1; i < stops.length; i++) {
      const [from, to] = [stops[i - 1].entry, stops[i].entry];
      if (from === to) continue;
      const call = obtain(calls, `${numbers.get(from)} ${numbers.get(to)}`, () => ({
        from,
        to,
        bytes: 0,
        indirect: true,
      }));
      call.indirect &&= stops[i].at > stops[i - 1].at + 1;
      if (!seen.has(call)) call.bytes += bytes;
      seen.add(call);
    }
  }
  return largestFirst(calls.values());
}

// Each function's layer. Calls count heaviest first, and one that would close a cycle is marked.
function assignLayers(kept, calls) {
  const callers = new Map(kept.map((entry) => [entry, []]));
  const descends = (entry, ancestor, seen) => {
    if (entry === ancestor) return true;
    return (
      !seen.has(entry) &&
      seen.add(entry) &&
      callers.get(entry).some((caller) => descends(caller, ancestor, seen))
    );
  };
  for (const call of calls) {
    call.back = descends(call.from, call.to, new Set());
    if (!call.back) callers.get(call.to).push(call.from);
  }
  const layers = new Map();
  const layerOf = (entry) =>
    obtain(layers, entry, () => Math.max(-1, ...callers.get(entry).map(layerOf)) + 1);
  kept.forEach(layerOf);
  return layers;
}

// Moves each slot of a row towards its neighbours on one side, without overlap.
function settle(row, side) {
  for (const slot of row) {
    const weight = sum(slot[side].map((link) => link.bytes));
    slot.wish = weight ? sum(slot[side].map((link) => link.slot.x * link.bytes)) / weight : slot.x;
  }
  row.sort((a, b) => a.wish - b.wish);
  // Slots that would collide form a run, which moves as one to the mean of their wishes.
  const runs = [];
  let edge = 0;
  for (const slot of row) {
    slot.offset = edge + slot.width / 2;
    edge += slot.width + BOX.gap;
    let run = { slots: [slot], shift: slot.wish - slot.offset };
    while (runs.length && runs.at(-1).shift > run.shift) {
      const slots = [...runs.pop().slots, ...run.slots];
      run = { slots, shift: sum(slots.map((each) => each.wish - each.offset)) / slots.length };
    }
    runs.push(run);
  }
  for (const { slots, shift } of runs) for (const slot of slots) slot.x = slot.offset + shift;
}

// Returns each function's centre, and gives each call a `route` of such points, from the top down.
function layOut(kept, calls) {
  const rows = [];
  const createSlot = (layer, width) => {
    const slot = { x: 0, y: layer * BOX.pitch, layer, width, above: [], below: [] };
    (rows[layer] ??= []).push(slot);
    return slot;
  };
  const layers = assignLayers(kept, calls);
  const places = new Map(kept.map((entry) => [entry, createSlot(layers.get(entry), BOX.width)]));
  for (const call of calls) {
    const [upper, lower] = [places.get(call.from), places.get(call.to)].sort(
      (a, b) => a.layer - b.layer,
    );
    call.route = [upper];
    for (let layer = upper.layer + 1; layer <= lower.layer; layer++) {
      const slot = layer === lower.layer ? lower : createSlot(layer, 12);
      slot.above.push({ slot: call.route.at(-1), bytes: call.bytes });
      call.route.at(-1).below.push({ slot, bytes: call.bytes });
      call.route.push(slot);
    }
  }
  for (let round = 0; round < 4; round++) {
    rows.forEach((row) => settle(row, "above"));
    [...rows].reverse().forEach((row) => settle(row, "below"));
  }
  rows.forEach((row) => settle(row, "above"));
  const slots = rows.flat();
  const left = Math.min(...slots.map((slot) => slot.x - slot.width / 2)) - 40;
  const right = Math.max(...slots.map((slot) => slot.x + slot.width / 2)) + 40;
  return {
    places,
    bounds: [
      left,
      -BOX.height / 2 - 12,
      right - left,
      (rows.length - 1) * BOX.pitch + BOX.height + 24,
    ],
  };
}
