// Writes a request in the forms that can be copied. Each asks exactly what the page asks.

const EXPORTS = { file: questionFile, python: pythonCode, curl: curlCommand };
const SIDES = { true: "yes", false: "no" };

function questionFile({ name, question }) {
  const { type, criteria } = question;
  const sides = () => criteria && new Map([...criteria].map(([side, text]) => [SIDES[side], text]));
  const written = type === "noul" ? { ...question, type: "yes_no", criteria: sides() } : question;
  return toJson(new Map([[name, written]]));
}

/** Every escape that JSON writes means the same in Python. */
function pythonText(text) {
  return text === null ? "None" : JSON.stringify(text);
}

function pythonCriteria({ type, criteria = [] }) {
  if (type === "score") return [toJson(criteria)];
  const pairs = [...criteria];
  if (type === "noul") return pairs.map(([side, text]) => `${SIDES[side]}=${pythonText(text)}`);
  const lines = pairs.map((pair) => `        ${pair.map(pythonText).join(": ")},\n`);
  return [`{\n${lines.join("")}    }`];
}

function pythonCode({ state, name, question }, target) {
  const kind = { choice: "Choice", score: "Score", noul: "YesNo" }[question.type];
  const isJson = state instanceof TypedJson;
  const top = question.type === "score" ? "question.levels[int(answer.top)]" : "answer.top";
  const settings = Object.entries(target).map(([key, value]) => `${key}=${pythonText(value)}`);
  return [
    ...(isJson ? ["import json", ""] : []),
    `from decision_client import ${[kind, "DecisionClient"].sort().join(", ")}`,
    "",
    `state = ${isJson ? `json.loads(${pythonText(state.text)})` : pythonText(state)}`,
    `question = ${kind}(`,
    ...[pythonText(question.instructions), ...pythonCriteria(question)].map((each) => `    ${each},`),
    ")",
    `with DecisionClient(${settings.join(", ")}) as client:`,
    `    answer = client.ask(state, {${pythonText(name)}: question})[${pythonText(name)}]`,
    `print(${top}, answer.top_probability, answer.actionable)`,
  ].join("\n");
}

function curlCommand(asked) {
  const quoted = `'${requestBody(asked).replaceAll("'", "'\\''")}'`;
  return `curl ${location.origin}/v1/systemone -H 'Content-Type: application/json' -d ${quoted}`;
}
