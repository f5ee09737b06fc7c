// One Pipeline.

function drawRow(row, p, now) {
  const part = (name) => row.querySelector("." + name);
  row.dataset.health = p.health;
  setText(part("name"), p.name);
  setText(part("state"), stateLabels[p.state] ?? capital(words(p.state)));
  setText(part("since"), p.since ? `for ${age(p.since, now)}` : "");
  part("since").title = p.since ? `Since ${new Date(p.since)}` : "";
  drawSummary(part, p, now);

  const { answered, failed, refused, seconds } = p.recent;
  const calls = answered + failed + refused;
  setText(part("per-second"), `${amount(calls && calls / seconds)}/s`);
  const losses = [failed && `${percent(failed, calls)} failed`, refused && `${percent(refused, calls)} refused`];
  setText(part("losses"), losses.filter(Boolean).join("\n"));

  drawChart(part("chart"), p.chart);
  drawLatency(part, p.latency ?? {});
  if (!row.open) return;
  fill(part("advice"), "advice", p.advice.map(adviceLine));
  part("incidents").hidden = !p.incidents.length;
  fill(part("incidents ol"), "incident", p.incidents.map((incident) => incidentLine(incident, now)));
  setText(part("changed"), p.settings_changed ? `· changed at ${moment(p.settings_changed, now)}` : "");
  fill(part("policies tbody"), "pair", policyLines(p, now));
  setText(part("window"), `Last ${whole(seconds ?? 0)} s`);
  fill(part("counts tbody"), "triple", countLines(p));
  drawSettings(part("settings tbody"), p.settings);
}

// A Pipeline that is well again tells of its latest incident instead.
function drawSummary(part, p, now) {
  const [latest] = p.incidents;
  const past = p.recent_incident && (latest?.ended || !p.summary) && latest;
  setNotice(part("lately"), !past ? "" : past.ended ? `Incident ${age(past.ended, now)} ago` : "Incident just now");
  const story = past && `At ${moment(past.began, now)}, ${past.cause}. ${cost(past)} in ${length(past, now)}.`;
  setText(part("summary"), p.summary || story || "");
}

function adviceLine({ text, setting, set }) {
  return [text, set ? Object.entries(set).map((pair) => pair.join(": ")).join("\n") : (setting ?? "")];
}

const cost = ({ failed, refused }) => (failed + refused ? `${plural(failed + refused, "call")} lost` : "No call lost");
const length = ({ began, ended }, now) => age(began, ended ?? now).replace(/^0 s/, "under 1 s");

function incidentLine(incident, now) {
  return [
    moment(incident.began, now),
    incident.ended ? `for ${length(incident, now)}` : `${length(incident, now)} so far`,
    capital(incident.cause),
    phrases(cost(incident), incident.refused && `${whole(incident.refused)} never sent`),
  ];
}

// Each series is drawn from the floor to the top of its stack, the tallest first.
function drawChart(svg, chart) {
  const bars = [];
  for (let i = chart.seconds.length - 1, right = chartSeconds; i >= 0 && right > 0; i--) {
    const seconds = chart.seconds[i];
    const answered = chart.answered[i] / seconds;
    const failed = answered + chart.failed[i] / seconds;
    right -= seconds;
    bars.push({ left: Math.max(right, 0), gap: chart.gap[i], answered, failed, refused: failed + chart.refused[i] / seconds });
  }
  const peak = Math.max(0, ...bars.map((bar) => bar.refused));
  for (const path of svg.children) {
    const series = path.getAttribute("class");
    const height = (bar) => (series === "gap" ? Number(bar.gap) : bar[series] / (peak || 1));
    const steps = bars.map((bar) => `V${(1 - height(bar)).toFixed(3)}H${bar.left.toFixed(2)}`);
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

function policyLines({ latency, budget, hedge, breaker, rate_limit: limiter, bulkhead, waiting, replicas }, now) {
  return [
    breaker && ["Breaker", phrases(
      words(breaker.state) + (breaker.since && breaker.state !== "half_open" ? ` for ${age(breaker.since, now)}` : ""),
      breaker.reason,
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
      bulkhead.state && bulkhead.state + (bulkhead.reason ? ` (${bulkhead.reason})` : ""),
      `${whole(bulkhead.in_flight)} in flight`,
      bulkhead.limit && `limit ${whole(bulkhead.limit)}`,
      `${whole(bulkhead.queued)} waiting`,
      bulkhead.baseline_seconds && `baseline ${duration(bulkhead.baseline_seconds)}`,
      bulkhead.target_seconds && `target ${duration(bulkhead.target_seconds)}`)],
    waiting && ["Waiting", plural(waiting, "caller")],
    ["Latency", latency?.samples
      ? phrases(...["p50", "p95", "p99"].map((q) => `${q} ${duration(latency[q + "_seconds"])}`))
      : "no answer yet"],
    ...(replicas ? replicaLines(replicas) : []),
  ].filter(Boolean);
}

function replicaLines({ states, members }) {
  const unlisted = Object.values(states).reduce((sum, n) => sum + n) - members.length;
  return [
    ["Members", phrases(...Object.entries(states).map(([state, n]) => `${whole(n)} ${state}`), unlisted && `${whole(unlisted)} not listed`)],
    ...members.map((m) => ["", phrases(
      `${m.name} is ${m.state}`,
      m.latency_seconds && duration(m.latency_seconds),
      `${whole(m.failures)} of ${plural(m.attempts, "attempt")} failed`)]),
  ];
}

function countLines({ recent, total }) {
  const lines = [];
  const add = (label, lately, ever) => ever && lines.push([label, whole(lately ?? 0), whole(ever)]);
  const addEach = (group, label) => {
    for (const key in total[group]) add(label(words(key)), recent[group][key], total[group][key]);
  };
  const retryRefused = (traffic) => (traffic.calls.refused ?? 0) - traffic.refused;
  for (const key in total.calls) {
    if (key !== "refused") add(`Calls ${words(key)}`, recent.calls[key], total.calls[key]);
  }
  add("Calls failed, retry refused", retryRefused(recent), retryRefused(total));
  add("Calls refused", recent.refused, total.refused);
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
