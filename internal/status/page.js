// The server judges, sorts and filters; this only draws. Data reaches the page
// through setText alone, so a name is never read as markup.

const pageSize = 50;
const chartSeconds = 60;
const stateLabels = { open: "Breaker open", forced_open: "Forced open" };

const byId = (id) => document.getElementById(id);
const copyOf = (template) => byId(template).content.firstElementChild.cloneNode(true);

// Writing only what changed keeps the reader's selection.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setNotice(node, text) {
  setText(node, text);
  node.hidden = !text;
}

// fill gives parent one copy of the template for each list of texts.
function fill(parent, template, lines) {
  while (parent.children.length > lines.length) parent.lastElementChild.remove();
  lines.forEach((texts, i) => {
    const line = parent.children[i] ?? parent.appendChild(copyOf(template));
    texts.forEach((text, j) => setText(line.children[j], text));
  });
}

// Words and numbers.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const twoDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 }).format;
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" }).format;
const amount = (n) => (n < 10 ? twoDigits(n) : whole(n));
const plural = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const words = (key) => key.replaceAll("_", " ");
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const phrases = (...parts) => parts.filter(Boolean).join(", ");

function duration(seconds, digits = twoDigits) {
  const [unit, scale] = seconds < 0.001 ? ["µs", 1e6] : seconds < 1 ? ["ms", 1e3] : ["s", 1];
  return `${digits(seconds * scale)}\u00a0${unit}`;
}

// Both times are the server's, so the reader's clock may be wrong.
function age(since, now) {
  const seconds = Math.max(0, (Date.parse(now) - Date.parse(since)) / 1000);
  const [unit, size] = [["days", 86400], ["h", 3600], ["min", 60]].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.floor(seconds / size)} ${unit}`;
}

function percent(part, all) {
  const share = (100 * part) / all;
  if (share < 1) return "<1%";
  return share > 99 && share < 100 ? ">99%" : `${Math.round(share)}%`;
}

// One Pipeline.

function drawRow(row, p, now) {
  const part = (name) => row.querySelector("." + name);
  row.dataset.health = p.health;
  setText(part("name"), p.name);
  setText(part("state"), stateLabels[p.state] ?? capital(words(p.state)));
  setText(part("since"), p.since ? `for ${age(p.since, now)}` : "");
  part("since").title = p.since ? `Since ${new Date(p.since)}` : "";
  setText(part("summary"), p.summary);

  const { answered, failed, refused, seconds } = p.recent;
  const calls = answered + failed + refused;
  setText(part("per-second"), `${amount(calls && calls / seconds)}/s`);
  const losses = [failed && `${percent(failed, calls)} failed`, refused && `${percent(refused, calls)} refused`];
  setText(part("losses"), losses.filter(Boolean).join("\n"));

  drawChart(part("chart"), p.chart);
  drawLatency(part, p.latency ?? {});
  if (!row.open) return;
  fill(part("advice"), "advice", p.advice.map((a) => [a.setting ?? "", a.text]));
  fill(part("policies tbody"), "pair", policyLines(p, now));
  setText(part("window"), `Last ${whole(seconds ?? 0)} s`);
  fill(part("counts tbody"), "triple", countLines(p));
  drawSettings(part("settings tbody"), p.settings);
}

// Each series is drawn from the floor to the top of its stack, the tallest first.
function drawChart(svg, chart) {
  const bars = [];
  for (let i = chart.seconds.length - 1, right = chartSeconds; i >= 0 && right > 0; i--) {
    const seconds = chart.seconds[i];
    const answered = chart.answered[i] / seconds;
    const failed = answered + chart.failed[i] / seconds;
    right -= seconds;
    bars.push({ left: Math.max(right, 0), answered, failed, refused: failed + chart.refused[i] / seconds });
  }
  const peak = Math.max(0, ...bars.map((bar) => bar.refused));
  for (const path of svg.children) {
    const series = path.getAttribute("class");
    const steps = bars.map((bar) => `V${(1 - bar[series] / (peak || 1)).toFixed(3)}H${bar.left.toFixed(2)}`);
    path.setAttribute("d", `M${chartSeconds} 1${steps.join("")}V1Z`);
  }
  svg.setAttribute("aria-label", `At most ${amount(peak)} calls a second in the last minute.`);
}

function drawLatency(part, { samples, p99_seconds: p99, timeout_seconds: limit, timeout_fit: fit }) {
  part("latency").dataset.fit = fit ?? "";
  setText(part("p99"), samples ? duration(p99) : "");
  const relation = !samples ? "timeout" : fit === "near" ? "near" : "of";
  setText(part("limit"), limit ? `${relation} ${duration(limit, threeDigits)}` : "no timeout");
  part("gauge").hidden = !(samples && limit);
  if (samples && limit) part("gauge span").style.width = `${Math.min(100, (100 * p99) / limit)}%`;
}

function policyLines({ latency, budget, hedge, breaker, rate_limit: limiter, bulkhead }, now) {
  return [
    breaker && ["Breaker", phrases(
      words(breaker.state) + (breaker.since && breaker.state !== "half_open" ? ` for ${age(breaker.since, now)}` : ""),
      breaker.state === "closed" && breaker.streak && `${plural(breaker.streak, "failure")} in a row`,
      breaker.trips && `${plural(breaker.trips, "trip")} in all`)],
    budget && ["Retry budget", `${whole(Math.floor(budget.tokens))} of ${whole(budget.burst)} left`],
    hedge && ["Hedge", hedge.delay_seconds ? `after ${duration(hedge.delay_seconds)}` : "still measuring"],
    limiter && ["Rate limit", phrases(
      limiter.burst && `${whole(Math.max(0, Math.floor(limiter.tokens)))} of ${whole(limiter.burst)} left`,
      limiter.leased_rate && `${amount(limiter.leased_rate)}/s leased from the fleet`,
      limiter.keys && plural(limiter.keys, "key"),
      `${whole(limiter.waiting)} waiting`)],
    bulkhead && ["Bulkhead", phrases(
      `${whole(bulkhead.in_flight)} in flight`,
      bulkhead.limit ? `limit ${whole(bulkhead.limit)}` : "no limit yet",
      `${whole(bulkhead.queued)} waiting`)],
    ["Latency", latency?.samples
      ? phrases(...["p50", "p95", "p99"].map((q) => `${q} ${duration(latency[q + "_seconds"])}`))
      : "no answer yet"],
  ].filter(Boolean);
}

function countLines({ recent, total }) {
  const lines = [];
  const add = (label, lately, ever) => ever && lines.push([label, whole(lately ?? 0), whole(ever)]);
  const addEach = (group, label) => {
    for (const key in total[group]) add(label(words(key)), recent[group][key], total[group][key]);
  };
  addEach("calls", (outcome) => `Calls ${outcome}`);
  addEach("refusals", (policy) => `Stopped by ${policy}`);
  addEach("attempts", (outcome) => `Attempts ${outcome}`);
  add("Retries", recent.retries, total.retries);
  add("Hedges", recent.hedges, total.hedges);
  add("Fallback answers", recent.degraded, total.degraded);
  return lines.length ? lines : [["No calls yet", "", ""]];
}

function drawSettings(table, settings) {
  const policies = Map.groupBy(settings, (setting) => setting.key.split(".")[0]);
  fill(table, "pair", policies.size ? [...policies.keys()].map((policy) => [policy]) : [["none"]]);
  [...table.rows].forEach(({ cells: [policy, values] }) => {
    fill(values, "setting", (policies.get(policy.textContent) ?? []).map((setting) => {
      const key = setting.key.slice(policy.textContent.length + 1);
      if (!key) return ["", "all defaults"];
      const text = `${key}: ${setting.value}`;
      return setting.default ? ["", text] : [text, ""];
    }));
  });
}

// The page.

let rows = new Map();

function drawRows(report) {
  const focused = document.activeElement;
  const earlier = rows;
  rows = new Map(report.pipelines.map((p) => [p.name, earlier.get(p.name) ?? copyOf("row")]));
  for (const [name, row] of earlier) if (!rows.has(name)) row.remove();

  let next = byId("rows").firstElementChild;
  for (const p of report.pipelines) {
    const row = rows.get(p.name);
    row.ontoggle = () => drawRow(row, p, report.time);
    drawRow(row, p, report.time);
    if (row === next) next = row.nextElementSibling;
    else byId("rows").insertBefore(row, next);
  }
  // A row that moves loses the focus.
  if (document.activeElement !== focused) focused?.focus({ preventScroll: true });
}

function setTab(title, tone) {
  document.title = `${title} · seawall`;
  const colour = getComputedStyle(document.body).getPropertyValue(`--${tone}`);
  const dot = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><circle cx="8" cy="8" r="6" fill="${colour}"/></svg>`;
  const icon = `data:image/svg+xml,${encodeURIComponent(dot)}`;
  if (byId("icon").href !== icon) byId("icon").href = icon;
}

function drawHeadline({ health }) {
  const all = health.down + health.degraded + health.healthy + health.idle;
  const tally = (...keys) => phrases(...keys.map((key) => health[key] && `${whole(health[key])} ${key}`));
  const calm = health.healthy ? "All is well" : all ? "No recent calls" : "No Pipelines";
  const headline = tally("down", "degraded") || calm;
  setText(byId("headline"), headline);
  setText(byId("rest"), all
    ? [plural(all, "Pipeline"), tally("healthy", "idle")].filter(Boolean).join(" · ")
    : "Put some in the Registry with Apply or Add.");
  setTab(headline, ["down", "degraded", "healthy"].find((key) => health[key]) ?? "idle");
}

function drawFleet({ fleet, time }) {
  byId("fleet").dataset.health = fleet?.in_touch ? "healthy" : "degraded";
  setNotice(byId("fleet"), !fleet ? "" : fleet.in_touch ? `In touch with a fleet of ${whole(fleet.instances)}` : "Out of touch with the fleet");
  const when = fleet?.last_contact
    ? `lost touch with its fleet at ${timeOfDay(new Date(fleet.last_contact))}`
    : "has not yet reached its fleet";
  setNotice(byId("alone"), fleet && !fleet.in_touch ? `This instance ${when}. Calls go on, and it decides alone.` : "");
  byId("fleet").title = fleet?.last_contact ? `Last contact ${age(fleet.last_contact, time)} ago` : "";
}

function draw(report) {
  setText(byId("instance"), `${report.host} · pid ${report.pid}`);
  setText(byId("clock"), timeOfDay(new Date(report.time)));
  drawHeadline(report);
  drawFleet(report);
  drawRows(report);
  const shown = report.pipelines.length;
  const noMatch = byId("filter").value ? "No name contains that." : "";
  byId("table").hidden = !shown;
  byId("more").hidden = shown === report.matched;
  setText(byId("shown"), !shown ? noMatch : shown < report.matched ? `The first ${whole(shown)} of ${whole(report.matched)}, worst first.` : "");
}

// Keeping it live.

let limit = pageSize;
let paused = false;
let timer, request;

// Other parameters are kept, since a proxy in front may need them.
function address(parameters) {
  const url = new URL(location.origin + location.pathname + location.search);
  for (const [key, value] of Object.entries({ q: byId("filter").value, ...parameters })) {
    if (value) url.searchParams.set(key, value);
    else url.searchParams.delete(key);
  }
  return url;
}

function showLost(isLost, why) {
  document.body.classList.toggle("stale", isLost);
  const last = byId("clock").textContent;
  setNotice(byId("lost"), isLost ? `${why} ${last && `What you see is from ${last}.`} Still trying.` : "");
  if (isLost) setTab("No answer", "idle");
}

async function refresh() {
  stop();
  const mine = (request = new AbortController());
  let why = "The service does not answer.";
  let report;
  try {
    const signal = AbortSignal.any([mine.signal, AbortSignal.timeout(10_000)]);
    const response = await fetch(address({ format: "json", limit }), { signal });
    why = response.ok ? "Something else answers at this address; you may need to sign in again." : `The service answers ${response.status}.`;
    report = await response.json();
  } catch {
    // The banner says so.
  }
  if (mine.signal.aborted) return;
  if (!paused) timer = setTimeout(refresh, 1000);
  showLost(!report?.pipelines, why);
  if (report?.pipelines) draw(report);
}

function stop() {
  clearTimeout(timer);
  request?.abort();
}

byId("pause").onclick = () => {
  paused = !paused;
  setText(byId("pause"), paused ? "Resume" : "Pause");
  if (!paused) return refresh();
  stop();
  setTab("Paused", "idle");
};
byId("more").onclick = () => {
  limit *= 2;
  refresh();
};
byId("filter").oninput = () => {
  limit = pageSize;
  history.replaceState(null, "", "?" + address().searchParams);
  byId("json").href = address({ format: "json" });
  refresh();
};
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === byId("filter") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  byId("filter").focus();
};
document.onvisibilitychange = () => document.hidden || paused || refresh();

byId("filter").value = new URLSearchParams(location.search).get("q") ?? "";
byId("json").href = address({ format: "json" });
refresh();
