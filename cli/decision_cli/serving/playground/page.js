// Connects the page's controls.

const SLOW_MILLISECONDS = 5000;
const byId = (id) => document.getElementById(id);
const chosen = (id) => byId(id).querySelector(":checked").value;
const wordings = () => [...byId("wordings").children];
const formOf = (wording) => wording.querySelector("form");

const deployed = JSON.parse(document.body.dataset.target);
const target = deployed.endpoint ? deployed : { url: location.origin };
let asking = new AbortController();
let trained = { questions: new Map(), fields: [] };
let listing = null;

function readState() {
  if (byId("is-json").checked) return new TypedJson(byId("state").value);
  const boxes = byId("fields").querySelectorAll("textarea");
  return boxes.length ? readFields(trained.fields, boxes) : byId("state").value;
}

function readAsked(wording, { withState = true } = {}) {
  const state = withState ? readState() : "";
  return { state, name: byId("name").value.trim() || "decision", question: readQuestion(formOf(wording)) };
}

async function resultOf(wording, signal) {
  try {
    const asked = readAsked(wording);
    const started = performance.now();
    const reply = await send(asked, signal);
    const answer = reply.answers[asked.name];
    return { reply, answer, bars: barsOf(asked.question, answer), milliseconds: performance.now() - started };
  } catch (problem) {
    if (problem.code === "unknown_question" && trained.questions.size) {
      problem.message = explainUnknown(readQuestion(formOf(wording)), trained.questions);
    }
    return { problem };
  }
}

function comparison([first, second]) {
  if (!first.bars || !second?.bars) return "";
  const [a, b] = [first, second].map(({ bars }) => likeliest(bars));
  if (counterpart(b, first.bars) === a) {
    return `Both wordings pick ${a.label === b.label ? "" : `the same level: “${a.label}” and `}“${b.label}”.`;
  }
  const named = (bar) => `“${bar.label}”${a.label === b.label ? ` as level ${parseInt(bar.place) + 1}` : ""}`;
  return `The wordings differ: A picks ${named(a)}, and B ${named(b)}.`;
}

/** Asks the endpoint once what it was trained on, and again only if it did not say. */
function list() {
  listing ??= fetchTrained().then((found) => (found ? showTrained(found) : (listing = null)));
  return listing;
}

function showTrained(found) {
  trained = found;
  const questions = [...trained.questions];
  byId("list").hidden = true;
  byId("ranker").hidden = !trained.isRanker;
  byId("trained").hidden = !questions.length;
  if (!questions.length) return;
  for (const [name, question] of questions) {
    const button = element("button", "", element("bdi", "", asText(question.get("instructions"))));
    button.addEventListener("click", () => {
      const [first] = wordings();
      outdate([first]);
      choose(first, name);
      refresh();
    });
    byId("questions").append(button);
  }
  byId("fields").append(...trained.fields.map(drawField));
  const firstText = byId("fields").querySelector(".text textarea");
  if (firstText) firstText.value = byId("state").value;
  for (const wording of wordings()) {
    const { value, defaultValue } = formOf(wording).elements.instructions;
    if (value === defaultValue && !wording.dataset.edited) choose(wording, questions[0][0]);
  }
  refresh();
}

function choose(wording, name) {
  writeQuestion(formOf(wording), trained.questions.get(name));
  byId("name").value = name;
}

function say(text) {
  byId("summary").textContent = text;
}

async function ask() {
  outdate(wordings());
  const { signal } = asking;
  say("Asking…");
  const slow = deployed.endpoint ? "Still waiting. An endpoint at zero takes minutes to start." : "Still waiting…";
  const notice = setTimeout(() => signal.aborted || say(slow), SLOW_MILLISECONDS);
  await list();
  const results = [];
  // One request each, since some models read all the questions of a request together.
  for (const wording of wordings()) {
    const result = await resultOf(wording, signal);
    if (signal.aborted) return;
    const place = wording.querySelector(".answer");
    const showPrompt = place.querySelector("details")?.open ?? true;
    const drawn = result.problem ? drawProblem(result.problem) : drawAnswer(result, results[0]?.bars, showPrompt);
    place.replaceChildren(...drawn);
    place.classList.remove("outdated");
    results.push(result);
  }
  clearTimeout(notice);
  say(comparison(results));
  // On a phone, the answer is below the form.
  wordings()[0].querySelector(".answer > :first-child").scrollIntoView({ block: "nearest" });
}

/** No answer may seem to belong to a question that has changed since. */
function outdate(changed) {
  asking.abort();
  asking = new AbortController();
  say("");
  for (const wording of changed) wording.querySelector(".answer").classList.add("outdated");
  for (const moved of document.querySelectorAll(".change")) moved.textContent = "";
}

function addWording() {
  const [first] = wordings();
  const wording = byId("wording").content.firstElementChild.cloneNode(true);
  const form = formOf(wording);
  for (const [name, value] of first ? new FormData(formOf(first)) : []) form.elements[name].value = value;
  if (first?.dataset.edited) wording.dataset.edited = true;
  form.addEventListener("input", () => {
    wording.dataset.edited = true;
    outdate([wording]);
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("wordings").append(wording);
  return form;
}

function toggleComparison() {
  outdate([]);
  const [, second] = wordings();
  if (second) second.remove();
  else addWording().elements.instructions.focus();
  refresh();
}

function refresh() {
  const all = wordings();
  const comparing = all.length > 1;
  byId("compare").textContent = comparing ? "Remove wording B" : "Compare two wordings";
  byId("export-wording").hidden = !comparing;
  all.forEach((wording, index) => {
    wording.querySelector("h2").textContent = comparing ? `Wording ${"AB"[index]}` : "Question";
    const type = formOf(wording).elements.type.value;
    for (const field of wording.querySelectorAll("[data-for]")) field.hidden = field.dataset.for !== type;
  });
  const hasFields = trained.fields.length > 0 && !byId("is-json").checked;
  byId("fields").hidden = !hasFields;
  byId("state").hidden = hasFields;
  const typed = formOf(all[0]).elements.instructions.value;
  [...trained.questions.values()].forEach((question, at) => {
    byId("questions").children[at].ariaPressed = isSameWording(typed, question);
  });
  showExport(all[comparing ? chosen("export-wording") : 0], chosen("export-form"));
}

function showExport(wording, form) {
  byId("copy").textContent = "Copy";
  try {
    byId("code").textContent = EXPORTS[form](readAsked(wording, { withState: form !== "file" }), target);
    byId("copy").disabled = false;
  } catch (problem) {
    byId("code").textContent = problem.message;
    byId("copy").disabled = true;
  }
}

async function copy() {
  refresh();
  try {
    await navigator.clipboard.writeText(`${byId("code").textContent}\n`);
    byId("copy").textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(byId("code"));
    byId("copy").textContent = "Press Ctrl+C";
  }
}

byId("target").textContent = deployed.endpoint
  ? `Asks the endpoint ${deployed.endpoint} on SageMaker`
  : "Asks the model on this machine";
byId("list").hidden = !deployed.endpoint;
byId("list").addEventListener("click", async () => {
  say("Asking…");
  await list();
  if (listing) say(trained.questions.size || trained.isRanker ? "" : "This model has no questions of its own. Type any.");
  else say("The endpoint did not answer. Press Ask to see why.");
});
byId("ask").addEventListener("click", ask);
byId("compare").addEventListener("click", toggleComparison);
byId("copy").addEventListener("click", copy);
for (const id of ["state", "fields", "is-json"]) byId(id).addEventListener("input", () => outdate(wordings()));
document.addEventListener("input", refresh);
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    ask();
  }
});
// After Back, the browser has filled in the form again by now, and has sent no event for that.
addEventListener("pageshow", () => {
  refresh();
  // A call would wake a deployed endpoint that is at zero, and start its bill.
  if (!deployed.endpoint) list();
});
addWording();
refresh();
