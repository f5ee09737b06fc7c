// The page.

let rows = new Map();
const wantedOpen = new Set(new URLSearchParams(location.search).getAll("open"));
const topOf = (node) => node?.getBoundingClientRect().top ?? 0;
const hasMouse = matchMedia("(hover: hover)");

// rowBeingRead is the row that must stay where it is on the screen, if any.
function rowBeingRead() {
  const inView = [...rows.values()].filter((row) => {
    const { top, bottom } = row.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  });
  const isBusy = byId("filter").value || topOf(byId("table")) < 0 || !getSelection().isCollapsed;
  return inView.find((row) => hasMouse.matches && row.matches(":hover"))
    ?? inView.find((row) => row.open || row.querySelector(":focus-visible"))
    ?? (isBusy ? inView[0] : undefined);
}

function newRow(name) {
  const row = copyOf("row");
  row.open = wantedOpen.has(name);
  return row;
}

// While a row is being read, the rows keep their order and do not shrink.
function drawRows(pipelines, now, isHeld) {
  const focused = document.activeElement;
  const earlier = rows;
  const byName = new Map(pipelines.map((p) => [p.name, p]));
  const order = [...byName.keys()];
  const names = isHeld ? [...new Set([...earlier.keys(), ...order])].filter((name) => byName.has(name)) : order;
  const heights = new Map([...earlier].map(([name, row]) => [name, row.firstElementChild.getBoundingClientRect().height]));
  rows = new Map(names.map((name) => [name, earlier.get(name) ?? newRow(name)]));
  for (const [name, row] of earlier) if (!rows.has(name)) row.remove();

  let next = byId("rows").firstElementChild;
  for (const [name, row] of rows) {
    row.ontoggle = () => {
      if (row.open) wantedOpen.add(name);
      else wantedOpen.delete(name);
      keepInAddress();
      drawRow(row, byName.get(name), now);
    };
    row.firstElementChild.style.minHeight = isHeld && heights.has(name) ? `${heights.get(name)}px` : "";
    drawRow(row, byName.get(name), now);
    if (row === next) next = row.nextElementSibling;
    else byId("rows").insertBefore(row, next);
  }
  byId("sort").hidden = names.every((name, i) => name === order[i]);
  // A row that moves loses the focus.
  if (document.activeElement !== focused) focused?.focus({ preventScroll: true });
}

const setTab = (title) => (document.title = `${title} · seawall`);

function drawHeadline({ health, recent_incidents: lately, never_called: unused }) {
  const all = health.down + health.degraded + health.healthy + health.idle;
  const tally = (...keys) => phrases(...keys.map((key) => health[key] && `${whole(health[key])} ${key}`));
  const calm = health.healthy ? `All is well${lately ? " now" : ""}` : all ? "No recent calls" : "No Pipelines";
  const headline = tally("down", "degraded") || calm;
  setText(byId("headline"), headline);
  setText(byId("rest"), all
    ? [plural(all, "Pipeline"), tally("healthy", "idle"), lately && `${whole(lately)} had an incident in the last hour`].filter(Boolean).join(" · ")
    : "Put some in the Registry with Apply or Add.");
  setNotice(byId("unused"), unused.length && health.idle < all ? `Never called: ${unused.join(", ")}. If you expect calls, check the spelling.` : "");
  setTab(headline);
}

function drawFleet({ fleet }) {
  byId("fleet").dataset.health = fleet?.in_touch ? "healthy" : "degraded";
  setNotice(byId("fleet"), !fleet ? "" : fleet.in_touch ? `In touch with a fleet of ${whole(fleet.instances)}` : "Out of touch with the fleet");
  const when = fleet?.last_contact
    ? `lost touch with its fleet at ${timeOfDay(new Date(fleet.last_contact))}`
    : "has not yet reached its fleet";
  setNotice(byId("alone"), fleet && !fleet.in_touch ? `This instance ${when}. Calls go on, and it decides alone.` : "");
}

function drawProcess({ host, pid, started, time }) {
  firstStarted ??= started;
  setText(byId("instance"), `${host} · pid ${pid} · started ${moment(started, time)}`);
  setNotice(byId("restarted"), started === firstStarted ? ""
    : `The service restarted, or another instance answers. Counts and incidents begin at ${moment(started, time)}.`);
}

function drawReloads({ settings_changed: changed, refused_files: files, time }) {
  setNotice(byId("changed"), changed ? `Settings changed at ${moment(changed, time)}` : "");
  fill(byId("refused"), "file", files.map((file) => [
    `${file.path} was refused at ${moment(file.time, time)}.`, "The earlier settings still apply.", file.problem,
  ]));
}

// Without a new report, as when paused, the filter searches the rows of the last one.
function drawTable(mayHold) {
  const { report, filter } = latest;
  const typed = byId("filter").value;
  const isLocal = typed !== filter;
  const text = typed.trim().toLowerCase();
  const pipelines = isLocal ? report.pipelines.filter((p) => p.name.toLowerCase().includes(text)) : report.pipelines;
  drawRows(pipelines, report.time, mayHold);

  const loaded = report.pipelines.length;
  const isPartial = loaded < report.matched;
  let note = isPartial ? `The first ${whole(loaded)} of ${whole(report.matched)}, worst first.` : "";
  if (isLocal && (isPartial || !text.includes(filter.trim().toLowerCase()))) {
    note = `Only the ${plural(loaded, "row")} loaded at ${byId("clock").textContent} can be searched now.`;
  } else if (typed && !pipelines.length) {
    note = "No name contains that.";
  }
  setText(byId("shown"), note);
  byId("table").hidden = !pipelines.length;
  byId("more").hidden = !isPartial || isLocal || paused;
}

function draw(report, filter) {
  const anchor = latest?.filter === filter ? rowBeingRead() : undefined;
  const top = topOf(anchor);
  const isFirst = !latest;
  latest = { report, filter };
  drawProcess(report);
  setText(byId("clock"), timeOfDay(new Date(report.time)));
  drawHeadline(report);
  drawFleet(report);
  drawReloads(report);
  drawTable(Boolean(anchor));
  if (anchor?.isConnected) scrollBy(0, topOf(anchor) - top);
  if (isFirst) document.querySelector(".row[open] > summary")?.scrollIntoView({ block: "nearest" });
}

// Keeping it live.

let limit = pageSize;
let paused = false;
let firstStarted, latest, timer, request;

// Other parameters are kept, since a proxy in front may need them.
function address(parameters) {
  const url = new URL(location.origin + location.pathname + location.search);
  for (const [key, value] of Object.entries({ q: byId("filter").value, ...parameters })) {
    if (value) url.searchParams.set(key, value);
    else url.searchParams.delete(key);
  }
  url.searchParams.delete("open");
  for (const name of namesInAddress()) url.searchParams.append("open", name);
  return url;
}

// The latest opened, as many as fit in an address that proxies accept.
function namesInAddress() {
  let room = 4000;
  return [...wantedOpen].reverse().filter((name) => (room -= encodeURIComponent(name).length + 6) >= 0).reverse();
}

function keepInAddress() {
  const query = address().search || "?";
  if (query !== (location.search || "?")) history.replaceState(null, "", query);
  byId("json").href = address({ format: "json" });
}

function showLost(isLost, why) {
  document.body.classList.toggle("stale", isLost);
  const last = byId("clock").textContent;
  setNotice(byId("lost"), isLost ? `${why} ${last && `What you see is from ${last}.`} Still trying.` : "");
  if (isLost) setTab("No answer");
}

async function refresh() {
  stop();
  const mine = (request = new AbortController());
  let why = "The service does not answer.";
  let report;
  const filter = byId("filter").value;
  try {
    const signal = AbortSignal.any([mine.signal, AbortSignal.timeout(10_000)]);
    const response = await fetch(address({ format: "json", limit }), { signal });
    why = response.ok ? "Something else answers at this address; you may need to sign in again." : `The service answers ${response.status}.`;
    report = await response.json();
  } catch {
    // The banner says so.
  }
  if (mine.signal.aborted) return;
  timer = setTimeout(refresh, 1000);
  showLost(!report?.pipelines, why);
  if (report?.pipelines) draw(report, filter);
}

function stop() {
  clearTimeout(timer);
  request?.abort();
}

byId("pause").onclick = byId("resume").onclick = () => {
  paused = !paused;
  setText(byId("pause"), paused ? "Resume" : "Pause");
  setNotice(byId("resume"), paused ? `Paused at ${byId("clock").textContent}. Resume` : "");
  if (!paused) return refresh();
  stop();
  setTab("Paused");
  byId("more").hidden = true;
};
byId("sort").onclick = () => {
  drawTable(false);
  scrollTo(0, 0);
};
byId("more").onclick = () => {
  limit *= 2;
  refresh();
};
byId("filter").oninput = () => {
  limit = pageSize;
  keepInAddress();
  if (latest && (paused || !byId("lost").hidden)) drawTable(false);
  if (!paused) refresh();
};
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === byId("filter") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  byId("filter").focus();
};
window.onresize = () => rows.forEach((row) => (row.firstElementChild.style.minHeight = ""));
document.onvisibilitychange = () => document.hidden || paused || refresh();

byId("filter").value = new URLSearchParams(location.search).get("q") ?? "";
keepInAddress();
refresh();
