// Draws an answer. Texts become text nodes, and nothing here is ever parsed as HTML.

const LONG_MENU = 10;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter(Boolean));
  return node;
}

/** Each option with its probability, in the order that was asked. A level also has its place. */
function barsOf({ type, criteria }, answer) {
  if (type === "noul") return [{ label: "yes", p: answer.noul }, { label: "no", p: 1 - answer.noul }];
  return [...criteria.keys()].map((key) => ({
    label: type === "score" ? criteria[key] : key,
    place: type === "score" && `${key} of ${criteria.length}`,
    p: answer.probabilities[key],
  }));
}

/** Levels of equally long scales are the same by position, however they are worded. */
function counterpart(bar, others) {
  return (
    (bar.place && others.find((other) => other.place === bar.place)) ||
    others.find((other) => other.label === bar.label)
  );
}

function likeliest(bars) {
  return bars.reduce((best, bar) => (bar.p > best.p ? bar : best));
}

function percent(p) {
  if (p > 0 && p < 0.0005) return "<0.1%";
  return p < 1 && p >= 0.9995 ? ">99.9%" : `${(100 * p).toFixed(1)}%`;
}

function change(bar, baseline) {
  const before = counterpart(bar, baseline);
  if (!before) return "new";
  const points = Math.round(1000 * (bar.p - before.p)) / 10;
  return `${points > 0 ? "+" : points < 0 ? "−" : "±"}${Math.abs(points).toFixed(1)}`;
}

function drawBars(bars, baseline) {
  const top = likeliest(bars);
  // The likeliest of a long menu must not be out of sight. A scale is never that long.
  const shown = bars.length > LONG_MENU ? bars.toSorted((a, b) => b.p - a.p) : bars;
  const rows = shown.map((bar) => {
    const fill = element("span", "fill");
    fill.style.width = `${100 * bar.p}%`;
    const moved = baseline && element("span", "change", change(bar, baseline));
    if (moved) moved.title = "Percentage points against wording A";
    const label = element("bdi", "label", bar.label);
    const figure = element("span", "figure", element("span", "percent", percent(bar.p)), moved);
    return element("li", bar === top ? "top" : "", label, element("span", "track", fill), figure);
  });
  return element("ol", "bars", ...rows);
}

function drawFlags(answer) {
  const flag = (text, tone = "") => element("li", tone, text);
  return element(
    "ul",
    "flags",
    answer.needs_review ? flag("Needs review", "caution") : flag("Not flagged for review"),
    answer.actionable && flag("Backed by a promise", "good"),
    answer.calibrated ? flag("Calibrated", "good") : flag("Not calibrated"),
    answer.unfamiliar && flag("Unlike the training data", "caution"),
    answer.answered_by === "fallback" && flag("Answered by the fallback"),
  );
}

/** How a trained model read each field. It opens by itself if one of them is the cause of a flag. */
function drawFields(fields, open) {
  const shown = (value) => (value === null ? "nothing" : Array.isArray(value) ? value.join(", ") : String(value));
  const rows = fields.map(({ name, kind, value, problem }) =>
    element(
      "li",
      "",
      element("bdi", "", name),
      ` (${kind}): `,
      element("bdi", "", shown(value)),
      problem && element("p", "warning", element("bdi", "", name), ` ${problem}.`),
    ),
  );
  const details = element("details", "", element("summary", "", "How the state was read"), element("ul", "read", ...rows));
  return Object.assign(details, { open: open || fields.some((field) => field.problem) });
}

function drawPrompt({ prompt, fields }, open) {
  if (fields) return drawFields(fields, open);
  if (!prompt) {
    const why = prompt === null ? "Only an instruct model shows its" : "This endpoint does not show its";
    return element("p", "note", `${why} prompt.`);
  }
  const text = Object.assign(element("pre", "prompt", prompt), { tabIndex: 0 });
  return Object.assign(element("details", "", element("summary", "", "The exact prompt"), text), { open });
}

/** `baseline` holds the bars of the wording that this one is compared with. */
function drawAnswer({ reply, answer, bars, milliseconds }, baseline, showPrompt) {
  const facts = [
    answer.type === "score" && `score ${answer.score.toFixed(2)} on a scale of 0 to ${bars.length - 1}`,
    reply.model,
    reply.usage?.input_tokens && `${reply.usage.input_tokens} tokens`,
    `${Math.round(milliseconds)} ms`,
  ];
  return [
    element("div", "heading", element("h3", "", element("bdi", "", likeliest(bars).label)), drawFlags(answer)),
    drawBars(bars, baseline),
    element("p", "note facts", facts.filter(Boolean).join(" · ")),
    ...(reply.warnings ?? []).map((warning) => element("p", "warning", warning)),
    drawPrompt(answer, showPrompt),
  ];
}

function drawProblem(problem) {
  return [Object.assign(element("p", "problem", problem.message), { role: "alert" })];
}
