// The filters, and the sections that they fill.

const FIRST_CHARTS = 4, MORE_CHARTS = 24;

const SECTIONS = [
  {
    id: "speed",
    title: "Speed",
    about: "Time per step, or throughput where streams vary. Fastest first, with the 95% interval of each paired ratio to the fastest, or else of the time.",
    absent: "no cell has a time",
    charts: speedCharts,
    first: 2 * FIRST_CHARTS,
  },
  {
    id: "phases",
    title: "Phases",
    about:
      "Phases are timed in a pass of their own, which waits for the device at each boundary, and a simulation " +
      "also reports its set-up. So a stack can be longer than the step.",
    absent: "no step marks a phase",
    charts: phaseCharts,
  },
  {
    id: "trade-off",
    title: "Throughput against latency",
    about: "Larger batches and more streams do more work in a second, and each call waits longer. Up and left is better.",
    absent: "no workload ran at two batch sizes or numbers of streams",
    charts: tradeOffCharts,
  },
  {
    id: "batch",
    title: "Scaling over batch size",
    about: "Throughput where the problem counts its work, or else time per step.",
    absent: "no framework ran a workload at two batch sizes",
    charts: batchCharts,
  },
  {
    id: "size",
    title: "Scaling over problem size",
    about: "Time per step as one parameter grows.",
    absent: "no framework ran a problem at two values of a numeric parameter",
    charts: sizeCharts,
  },
  {
    id: "precision",
    title: "Precision against speed and error",
    about: "What each precision saves in time, and what it costs in error against the float64 reference, where there is one.",
    absent: "no framework ran a workload in two precisions",
    charts: precisionCharts,
  },
  {
    id: "energy",
    title: "Energy efficiency",
    about: "Work per joule where the problem counts its work, or else energy per step.",
    absent: `energy was not measured${DATA.noEnergy ? ` (${DATA.noEnergy.replace(/\.$/, "")})` : ""}`,
    charts: energyCharts,
  },
  {
    id: "memory",
    title: "Memory",
    about: "The peak of each cell. Host memory includes the framework itself.",
    absent: "memory was not measured",
    charts: memoryCharts,
  },
  {
    id: "history",
    title: "History",
    about: "Each cell on this device, runner and thread count. A ring marks a confirmed change; point at it for the cause.",
    absent: "no cell has an earlier measurement on this device, runner and thread count",
    charts: historyCharts,
    choices: HISTORY_METRICS,
  },
];

// Charts are drawn one at a time between frames, so that the page answers at once. aria-busy says when all are.
const pending = [];
let drawing = false;

async function drawPending() {
  if (drawing) return;
  const holder = document.getElementById("charts");
  drawing = true;
  holder.ariaBusy = "true";
  while (pending.length) {
    const inView = pending.findIndex(({ plot }) => plot.getBoundingClientRect().bottom > 0);
    const [{ plot, chart }] = pending.splice(Math.max(inView, 0), 1);
    if (!plot.isConnected) continue;
    try {
      await drawFigure(plot, chart);
    } catch (error) {
      plot.textContent = `${chart.title} could not be drawn: ${error}`;
      console.error(error);
    }
    await new Promise((resume) => setTimeout(resume));
  }
  drawing = false;
  holder.ariaBusy = "false";
}

// The first charts of a section cover as many problems as they can, each with its fullest workload.
function arranged(charts, first) {
  for (const own of groups(charts, (chart) => chart.problem)) {
    own.toSorted((a, b) => b.weight - a.weight || natural(b.title, a.title)).forEach((chart, turn) => (chart.turn = turn));
  }
  const urgency = (a, b) => Boolean(b.urgent) - Boolean(a.urgent);
  const byName = (a, b) => urgency(a, b) || natural(a.title, b.title);
  const sorted = charts.toSorted((a, b) => urgency(a, b) || a.turn - b.turn || b.weight - a.weight);
  return [...sorted.slice(0, first).sort(byName), ...sorted.slice(first).sort(byName)];
}

function chartSection({ id, title, about, absent, charts, choices = [], first = FIRST_CHARTS }) {
  const section = document.getElementById("charts").appendChild(element("section", { id }));
  const choice = element("select", { ariaLabel: "Metric" }, ...choices.map((metric) => element("option", {}, metric.title)));

  function show(cells, filtered) {
    section.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
    choice.onchange = () => show(cells, filtered);
    const waiting = arranged(charts(cells, choices[choice.selectedIndex]), first);
    const sentence = waiting.length ? about : `No chart: ${filtered ? "among the chosen cells, " : ""}${absent}.`;
    const grid = element("div", { className: "figures" });
    const more = element("button", { type: "button", className: "more", onclick: () => add(MORE_CHARTS) });
    section.className = waiting.length ? "" : "empty";
    section.replaceChildren(element("h2", {}, title), element("p", { className: "quiet" }, sentence));
    section.append(...(choices.length > 1 ? [choice] : []), grid, more);

    function add(count) {
      for (const chart of waiting.splice(0, count)) {
        const { plot, frame } = figureFrame(chart);
        grid.append(frame);
        pending.push({ plot, chart });
      }
      more.textContent = `Show more (${waiting.length.toLocaleString("en")} left)`;
      more.hidden = !waiting.length;
      drawPending();
    }
    add(first);
  }
  return show;
}

// Returns a test for a cell, and calls `changed` whenever that test changes.
function buildFilters(form, changed) {
  const hidden = new Set();
  for (const framework of STYLES.keys()) {
    const chip = element("button", { type: "button", ariaPressed: "true", title: "Show or hide" }, swatch(framework), framework);
    chip.onclick = () => {
      if (!hidden.delete(framework)) hidden.add(framework);
      chip.ariaPressed = String(!hidden.has(framework));
      changed();
    };
    form.append(chip);
  }
  const menus = [["problem", "problems"], ["batch_size", "batch sizes"], ["precision", "precisions"], ["device", "devices"], ["status", "statuses"]];
  const tests = menus.map(([column, plural]) => {
    const values = distinct(DATA.cells.map((cell) => cell[column])).filter((value) => value !== undefined).sort(natural);
    const options = [`All ${plural}`, ...values].map((value) => element("option", {}, shorten(String(value), 40)));
    const menu = element("select", { name: column, ariaLabel: plural, onchange: changed }, ...options);
    if (values.length > 1) form.append(menu);
    return (cell) => menu.selectedIndex <= 0 || cell[column] === values[menu.selectedIndex - 1];
  });
  let typing;
  const search = element("input", { type: "search", name: "search", placeholder: "Search, as in n=512", ariaLabel: "Search" });
  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(changed, 200);
  };
  form.append(search);
  form.onsubmit = (event) => event.preventDefault();

  const matches = (cell) => {
    const params = Object.entries(cell.params).map(([name, value]) => `${name}=${spelled(value)}`);
    const text = ` ${[cell.name, cell.workload, cell.cell_id, cell.status, ...params, ...doubts(cell)].join(" ")} `.toLowerCase();
    // n=51 should not find n=512.
    return search.value.toLowerCase().split(/\s+/).every((word) => text.includes(/=./.test(word) ? ` ${word} ` : word));
  };
  return (cell) => !hidden.has(cell.framework) && tests.every((test) => test(cell)) && matches(cell);
}

function start() {
  // The figure that `sweepstone plot` would choose comes first.
  const leading = { scaling: ["size", "batch"], "trade-off": ["trade-off", "precision"] }[DATA.kind] ?? [];
  const sections = SECTIONS.toSorted((a, b) => leading.includes(b.id) - leading.includes(a.id)).map(chartSection);
  const showTable = cellTable(document.getElementById("cells"));
  const chosen = buildFilters(document.getElementById("filters"), refresh);

  function refresh() {
    const cells = DATA.cells.filter(chosen);
    const measured = cells.filter((cell) => cell.status === "ok" && cell.time_s > 0);
    sections.forEach((show) => show(measured, cells.length < DATA.cells.length));
    showTable(cells);
  }
  refresh();
}

start();
