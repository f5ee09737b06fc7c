// The server judges, sorts and filters; this only draws. Data reaches the page
// through setText alone, so a name is never read as markup.

const pageSize = 50;
const chartSeconds = 60;
const stateLabels = { open: "Breaker open", shedding: "Refusing calls", limiting: "Limited", unanswered: "No answers", stalled: "No answers", waiting: "Calls wait" };
const overTheLimit = { watching: "calls over the limit wait", shedding: "calls over the limit are refused" };
const policyNames = {
  kill_switch: "the kill switch", budget: "the retry budget", breaker: "the breaker", gate: "one of your Gates",
  rate_limit: "the rate limit", bulkhead: "the bulkhead", pace: "their turn",
};
const outcomes = {
  succeeded: "succeeded", denied: "answered no", conflicted: "met a conflict", failed: "failed", timed_out: "timed out",
  expired: "the caller's deadline passed", refused: "refused", panicked: "panicked",
};
const otherOutcomes = { canceled: "cancelled", ignored: "marked Ignore" };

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
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "long", hourCycle: "h23" }).format;
const dayOf = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" }).format;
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

function moment(time, now) {
  const at = new Date(time);
  return at.toDateString() === new Date(now).toDateString() ? timeOfDay(at) : `${dayOf(at)}, ${timeOfDay(at)}`;
}

function percent(part, all) {
  const share = (100 * part) / all;
  if (share < 1) return "<1%";
  return share > 99 && share < 100 ? ">99%" : `${Math.round(share)}%`;
}
