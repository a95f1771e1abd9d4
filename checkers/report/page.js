// Draws each figure from the JSON inside it, and sorts tables. Names are only ever set as text.
"use strict";

const colours = ["#2f6fd0", "#e2691e", "#2c9a57", "#8e4fc2", "#c43060", "#128c96", "#8a7a12", "#596273"];

const marksPlugin = (marks) => ({
  id: "marks",
  afterDraw({ ctx, chartArea, scales }) {
    ctx.save();
    ctx.strokeStyle = ctx.fillStyle = "#961b1b";
    ctx.setLineDash([4, 3]);
    marks.forEach((mark, index) => {
      const x = scales.x.getPixelForValue(mark.x);
      ctx.beginPath();
      ctx.moveTo(x, chartArea.top);
      ctx.lineTo(x, chartArea.bottom);
      ctx.stroke();
      ctx.textAlign = mark.x > 0 ? "right" : "left";
      ctx.fillText(mark.name, x + (mark.x > 0 ? -4 : 4), chartArea.top - 4 - 12 * (index % 2));
    });
    ctx.restore();
  },
});

const decades = (value) => (Number.isInteger(+Math.log10(value).toFixed(9)) ? value.toExponential(0) : null);

function xAxis(plot) {
  const title = { display: plot.x !== "", text: plot.x };
  if (plot.histogram) {
    return { type: "linear", title, offset: false, grid: { offset: false }, suggestedMin: -26, suggestedMax: 18,
             ticks: { stepSize: 4, callback: (exponent) => `2^${exponent}` } };
  }
  if (plot.logarithmic) return { type: "logarithmic", title };
  return { type: "linear", title, min: 0, max: Math.max(plot.labels.length - 1, 1),
           ticks: { stepSize: 1, callback: (index) => plot.labels[index] } };
}

function draw(figure) {
  const plot = JSON.parse(figure.querySelector("script").textContent);
  const dataset = ({ name, points }, index) => ({
    label: name,
    data: points.filter(([, y]) => y > 0).map(([x, y]) => ({ x, y })),
    borderColor: colours[index % colours.length],
    backgroundColor: colours[index % colours.length],
    maxBarThickness: 20,
  });
  const title = ([{ parsed: { x } }]) => (plot.histogram ? `2^${x - 0.5} to 2^${x + 0.5}` : plot.labels[x] ?? `${plot.x} ${x}`);
  const chart = new Chart(figure.querySelector("canvas"), {
    type: plot.histogram ? "bar" : "line",
    data: { datasets: plot.series.slice(0, plot.histogram ? 1 : undefined).map(dataset) },
    plugins: [marksPlugin(plot.marks)],
    options: {
      animation: false,
      maintainAspectRatio: false,
      layout: { padding: { top: plot.histogram ? 28 : 0 } },
      scales: {
        x: xAxis(plot),
        y: { type: "logarithmic", title: { display: true, text: plot.y }, min: plot.histogram ? 0.5 : undefined, ticks: { callback: decades } },
      },
      plugins: {
        legend: { display: !plot.histogram },
        tooltip: { callbacks: { title, label: (item) => `${item.dataset.label}: ${+item.parsed.y.toPrecision(4)}` } },
      },
    },
  });
  if (!plot.histogram) return;
  const choice = document.createElement("select");
  choice.ariaLabel = "tensor";
  for (const { name } of plot.series) choice.add(new Option(name));
  choice.onchange = () => {
    chart.data.datasets = [dataset(plot.series[choice.selectedIndex], 0)];
    chart.update();
  };
  figure.prepend(choice);
}

// Numbers come before words, whichever way they are sorted.
function sortBy(head) {
  const body = head.closest("table").tBodies[0];
  const sign = head.ariaSort === "descending" ? 1 : -1;
  const words = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) => {
    const [x, y] = [a, b].map((cell) => cell.dataset.key);
    if ((x === undefined) !== (y === undefined)) return x === undefined ? 1 : -1;
    return sign * (x === undefined ? words.compare(a.textContent, b.textContent) : x - y);
  };
  for (const row of [...body.rows].sort((a, b) => compare(a.cells[head.cellIndex], b.cells[head.cellIndex]))) body.append(row);
  for (const other of head.parentElement.cells) other.ariaSort = null;
  head.ariaSort = sign > 0 ? "ascending" : "descending";
}

for (const head of document.querySelectorAll("th")) {
  head.onclick = () => sortBy(head);
  const numbers = `td:nth-child(${head.cellIndex + 1})[data-key]`;
  const table = head.closest("table");
  if (head.cellIndex === 0 || !table.querySelector(numbers)) continue;
  for (const row of table.rows) row.cells[head.cellIndex].className = "number";
}
document.querySelectorAll("figure").forEach(draw);
