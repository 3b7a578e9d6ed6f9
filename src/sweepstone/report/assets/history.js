// Each series over time, with its change points. The packing is described in html/history.py.

const HISTORY_METRICS = [
  { column: "time_s", title: "time per step", format: seconds },
  { column: "energy_j", title: "energy per step", format: joules },
  { column: "peak_host_bytes", title: "peak host memory", format: bytes },
  { column: "peak_device_bytes", title: "peak device memory", format: bytes },
].filter(({ column }) => DATA.history.metrics[column]);
const REGRESSED = new Set(DATA.regressed);
const LABELLED_POINTS = 6;

function unpack(series) {
  const { runs, step, gap } = DATA.history;
  const view = new DataView(Uint8Array.from(atob(series.steps), (byte) => byte.charCodeAt(0)).buffer);
  const nights = new Map();
  for (let offset = 0; offset < view.byteLength / 2; offset++) {
    const steps = view.getInt16(2 * offset, true);
    const run = series.first + offset;
    if (steps !== gap) nights.set(run, { ...runs[run], value: series.last * Math.exp(steps * step) });
  }
  return nights;
}

function historyCharts(cells, metric) {
  if (!metric) return [];
  const series = (cell) => DATA.history.metrics[metric.column][cell.index];
  return groups(cells.filter(series), workloadKey).map((group) => {
    const draw = () => {
      const points = [];
      const traces = group.map((cell) => {
        const nights = unpack(series(cell));
        points.push(...series(cell).points.map((point) => ({ ...point, ...nights.get(point.run), cell })));
        const all = [...nights.values()];
        const style = lineStyle(cell);
        return {
          ...style,
          mode: all.length > 60 ? "lines" : "lines+markers",
          line: { ...style.line, width: 1.4 },
          marker: { ...style.marker, size: 5 },
          x: all.map((night) => night.at),
          y: all.map((night) => night.value),
          hovertext: all.map((night) => lines(cell.name, metric.format(night.value), `run ${night.id}`)),
        };
      });
      const values = traces.flatMap((trace) => trace.y);
      if (points.length) {
        traces.push({
          type: "scatter",
          mode: points.length > LABELLED_POINTS ? "markers" : "markers+text",
          name: "change point",
          x: points.map((point) => point.at),
          y: points.map((point) => point.value),
          text: points.map((point) => `<b>${percent(point.ratio)}</b>`),
          textposition: "top left",
          cliponaxis: false,
          marker: { symbol: "circle-open", size: 14, color: INK, line: { width: 1.5 } },
          hoverinfo: "text",
          hovertext: points.map((point) => lines(point.cell.name, `${percent(point.ratio)} from run ${point.id}`, ...point.changes)),
        });
      }
      // A log scale shows the same relative change at the same size on a fast line and a slow one.
      const yaxis = valueAxis(metric.title, values, metric.format, { log: largest(values) / smallest(values) > 3, zero: false });
      return { traces, layout: { xaxis: { type: "date", gridcolor: GRID, automargin: true }, yaxis } };
    };
    const changes = group.reduce((sum, cell) => sum + series(cell).points.length, 0);
    const urgent = group.some((cell) => REGRESSED.has(cell.cell_id));
    return { ...describe(group), height: LINE_CHART_HEIGHT, weight: group.length + 1000 * changes, urgent, draw };
  });
}
