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
  const cancelled = p.recent.calls.canceled ?? 0;
  const calls = answered + failed + refused + cancelled;
  setText(part("per-second"), `${amount(calls && calls / seconds)}/s`);
  const losses = Object.entries({ failed, refused, cancelled }).filter(([, n]) => n);
  setText(part("losses"), losses.map(([name, n]) => `${percent(n, calls)} ${name}`).join("\n"));

  drawChart(part("chart"), p.chart);
  drawLatency(part, p.latency ?? {});
  if (!row.open) return;
  fill(part("advice"), "advice", p.advice.map(adviceLine));
  part("incidents").hidden = !p.incidents.length;
  fill(part("incidents ol"), "incident", p.incidents.map((incident) => incidentLine(incident, now)));
  setText(part("changed"), p.settings_changed ? `· changed at ${moment(p.settings_changed, now)}` : "");
  fill(part("policies tbody"), "triple", policyLines(p, now).map(([name, state, meaning = ""]) => [name, state, meaning]));
  setText(part("window"), `Last ${whole(seconds ?? 0)} s`);
  const counts = countLines(p);
  fill(part("counts tbody"), "triple", counts.map(({ texts }) => texts));
  counts.forEach(({ isPart }, i) => part("counts tbody").rows[i].classList.toggle("part", isPart));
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

function drawLatency(part, { samples, p99_seconds: p99, timeout_seconds: limit, near_timeout: isNear }) {
  part("latency").classList.toggle("near", Boolean(isNear));
  setText(part("p99"), samples ? duration(p99) : "");
  const relation = !samples ? "timeout" : isNear ? "near" : "of";
  setText(part("limit"), limit ? `${relation} ${duration(limit, threeDigits)}` : "no timeout");
}

// Each line is a name, the present state, and what the words mean.
function policyLines({ latency, budget, hedge, breaker, rate_limit: limiter, bulkhead, waiting_for: waiting, replicas }, now) {
  return [
    breaker && ["Breaker", phrases(
      breaker.state.replace("half_", "half-").replace("_", " ") + (breaker.since && breaker.state !== "half_open" ? ` for ${age(breaker.since, now)}` : ""),
      breaker.admitting && `admits ${percent(breaker.admitting, 1)} of calls`,
      breaker.reason,
      breaker.state === "closed" && breaker.streak && `${plural(breaker.streak, "failure")} in a row`,
      breaker.trips && `opened ${plural(breaker.trips, "time")} since the start`),
    "Closed sends calls. Open refuses them. Half-open sends a few, to test the dependency."],
    budget && ["Retry budget", `${whole(Math.floor(budget.tokens))} of ${whole(budget.burst)} left`,
      "A retry takes one, and successes give them back. At zero, retries may be refused."],
    hedge && ["Hedge", hedge.delay_seconds ? `after ${duration(hedge.delay_seconds)}` : "still measuring",
      "A second attempt starts beside one that is this slow."],
    limiter && ["Rate limit", phrases(
      limiter.burst && `${whole(Math.max(0, Math.floor(limiter.tokens)))} of ${whole(limiter.burst)} left`,
      limiter.leased_rate && `${amount(limiter.leased_rate)}/s is this instance's share`,
      limiter.keys && plural(limiter.keys, "key")),
    "Attempts take tokens, which come back at the set rate."],
    bulkhead && ["Bulkhead", phrases(
      `${whole(bulkhead.in_flight)} in flight`,
      bulkhead.limit ? `limit ${whole(bulkhead.limit)}` : "no limit",
      overTheLimit[bulkhead.state] && `${overTheLimit[bulkhead.state]} (${bulkhead.reason})`,
      bulkhead.limit && bulkhead.target_seconds && `aims for answers within ${duration(bulkhead.target_seconds)}`),
    `It limits how many attempts run at once${bulkhead.state ? ", but only when they time out, or are about to" : ""}.`],
    Object.keys(waiting).length && ["Waiting", phrases(...Object.entries(waiting).map(([by, n]) => `${whole(n)} for ${policyNames[by]}`))],
    ["Latency", latency?.samples
      ? phrases(...["p50", "p95", "p99"].map((q) => `${q} ${duration(latency[q + "_seconds"])}`),
        bulkhead?.baseline_seconds && `usual latency ${duration(bulkhead.baseline_seconds)}`)
      : "no answer yet", "99% of the latest answers came within p99."],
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

// Each group is a heading and its parts, by label. The heading's count is their sum.
function countGroups({ calls, attempts, refusals, delays, answered, failed, refused, retries, hedges, degraded }) {
  const named = (counts, names, before = "") => Object.fromEntries(Object.entries(names).map(([key, name]) => [before + name, counts[key]]));
  const byPolicies = Object.values(refusals).reduce((sum, n) => sum + n, 0);
  const failedRetry = (calls.refused ?? 0) - refused;
  return {
    "Calls": { answered, "failed": failed - failedRetry, "failed, and the retry was refused": failedRetry, refused, ...named(calls, otherOutcomes) },
    "Refusals, of a call or a retry": {
      ...named(refusals, policyNames, "by "), "by the dependency, or a Pipeline inside your function": Math.max((calls.refused ?? 0) - byPolicies, 0),
    },
    "Waits of 1 ms or more": named(delays, policyNames, "for "),
    "Attempts of your function": named(attempts, { ...outcomes, ...otherOutcomes }),
    "Extra attempts": { retries, hedges },
    "Answers from a fallback": { "": degraded },
  };
}

function countLines({ recent, total }) {
  const lately = countGroups(recent);
  const sum = (parts) => Object.values(parts).reduce((all, n) => all + (n ?? 0), 0);
  const line = (label, now, ever, isPart) => (ever || label === "Calls" ? [{ texts: [label, whole(now ?? 0), whole(ever)], isPart }] : []);
  return Object.entries(countGroups(total)).flatMap(([heading, parts]) => [
    ...line(heading, sum(lately[heading]), sum(parts), false),
    ...Object.keys(parts).filter(Boolean).flatMap((label) => line(label, lately[heading][label], parts[label], true)),
  ]);
}

function drawSettings(table, settings) {
  const policies = Map.groupBy(settings, (setting) => setting.key.split(".")[0]);
  fill(table, "triple", policies.size ? [...policies.keys()].map((policy) => [policy]) : [["none"]]);
  [...table.rows].forEach(({ cells: [policy, values] }) => {
    fill(values, "setting", (policies.get(policy.textContent) ?? []).map((setting) => {
      const key = setting.key.slice(policy.textContent.length + 1);
      if (!key) return ["", "all defaults"];
      const text = `${key}: ${setting.value}`;
      return setting.default ? ["", text] : [text, ""];
    }));
  });
}
