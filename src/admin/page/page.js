// Whatever the server says goes in as text, never as markup.

const CHART_POINTS = 61;
const SWITCHES_SHOWN = 10;
const STATES = { up: ["Up", "well"], down: ["Down", "down"], not_configured: ["Not configured", ""] };

const find = (selector) => document.querySelector(selector);
const number = (value) => Math.round(value).toLocaleString();
const date = (millis) => new Date(millis).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

let previous = null;
let rates = [];

// Writing the same text again would make a screen reader repeat it.
function say(selector, text) {
  if (find(selector).textContent !== text) find(selector).textContent = text;
}

function showVerdict(tone, headline, explanation) {
  find("#verdict").dataset.tone = tone;
  say("#headline", headline);
  say("#explanation", explanation);
  document.title = `${headline} · respite`;
}

function showStore(name, report, remark = "") {
  const [label, tone] = STATES[report[name].state];
  find(`#${name}`).dataset.tone = tone;
  say(`#${name} .badge`, label);
  say(`#${name} code`, report.addresses[name] ?? "");
  say(`#${name} p`, report[name].cause ?? remark);
}

function showCatchUp({ mode, caught_up: done, backlog }) {
  find("#catch-up").hidden = mode !== "catching_up" || backlog === 0;
  find("progress").value = done / Math.max(1, done + backlog);
  say("#catch-up-text", `${number(done)} of ${number(done + backlog)} keys`);
}

function showTraffic(report) {
  say("#connections", number(report.connections));
  say("#instances", number(report.instances));
  say("#backlog", number(report.backlog));
  say("#cache", number(report.cache_entries));
  if (previous?.started === report.started && report.now > previous.now) {
    const rate = (1000 * (report.commands - previous.commands)) / (report.now - previous.now);
    rates = [...rates, rate].slice(-CHART_POINTS);
    say("#rate", number(rate));
    drawChart();
  }
  previous = report;
}

function drawChart() {
  const peak = Math.max(...rates);
  const start = CHART_POINTS - rates.length;
  const line = rates.map((rate, at) => `${start + at},${99 - (95 * rate) / (peak || 1)}`).join(" ");
  find("polyline").setAttribute("points", line);
  find("polygon").setAttribute("points", `${start},100 ${line} ${CHART_POINTS - 1},100`);
  say("#peak", `last minute, peak ${number(peak)} a second`);
}

function showSwitches({ switches, addresses }) {
  const tones = { [addresses.redis ? "redis" : "table"]: "well", unavailable: "down" };
  const body = find("#switches");
  // Rebuilding the rows would drop a selection that someone is copying.
  const signature = JSON.stringify(switches);
  if (body.signature === signature) return;
  body.signature = signature;
  body.replaceChildren();
  for (const { at, mode, cause } of switches.slice(-SWITCHES_SHOWN)) {
    const row = body.insertRow(0);
    const badge = Object.assign(document.createElement("span"), { className: "badge", textContent: mode });
    badge.dataset.tone = tones[mode] ?? "degraded";
    for (const content of [date(at), badge, cause]) row.insertCell().append(content);
  }
  if (!switches.length) Object.assign(body.insertRow().insertCell(), { colSpan: 3, textContent: "None yet." });
}

function show(report) {
  const unwatched = report.database.state === "up" && !report.triggers;
  showVerdict(report.verdict, report.headline, report.explanation);
  showStore("redis", report);
  showStore("database", report, unwatched ? "The triggers are missing. Run respite install." : "");
  showCatchUp(report);
  showTraffic(report);
  showSwitches(report);
  say("#instance", report.instance);
  say("#footer", `Version ${report.version} · mode ${report.mode} · running since ${date(report.started)}`);
}

async function refresh() {
  const answer = fetch("status.json", { signal: AbortSignal.timeout(5000) });
  const report = await answer.then((response) => response.json()).catch(() => null);
  setTimeout(refresh, 1000);
  document.body.classList.toggle("stale", !report);
  if (report) show(report);
  else showVerdict("down", "respite does not answer", "What is shown below is out of date. This page keeps trying.");
}

refresh();
