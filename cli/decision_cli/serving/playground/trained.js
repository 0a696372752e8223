// What a trained model can be asked, and how that is written in the form.

const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;

/** With a Map for each object, because an object would sort options named "2" and "1". */
function parseInOrder(text) {
  const marked = text.replace(/"(?:[^"\\]|\\.)*"(\s*:)?/g, (found, colon) => (colon ? `"_${found.slice(1)}` : found));
  const isObject = (value) => value?.constructor === Object;
  const asMap = (value) => new Map(Object.entries(value).map(([key, item]) => [key.slice(1), item]));
  return JSON.parse(marked, (_, value) => (isObject(value) ? asMap(value) : value));
}

/** The questions and fields are empty for a model that takes any question. Null if the endpoint did not say. */
async function fetchTrained() {
  try {
    const listed = parseInOrder(await (await fetch("/v1/models")).text());
    const [model] = listed.get("data");
    const fields = (model.get("fields") ?? []).map((field) => Object.fromEntries(field));
    const isOneText = fields.length === 1 && fields[0].kind === "text";
    const isRanker = /^Cross-encoder/.test(listed.get("models")?.[0]?.get("description"));
    return { questions: model.has("fields") ? model.get("questions") : new Map(), fields: isOneText ? [] : fields, isRanker };
  } catch {
    return null;
  }
}

/** As the endpoint spells content that is not text, so that it knows the question again. */
function asText(content) {
  const spelled = (value) => {
    if (Array.isArray(value)) return `[${value.map(spelled).join(", ")}]`;
    if (!(value instanceof Map)) return JSON.stringify(value);
    return `{${[...value].map((pair) => pair.map(spelled).join(": ")).join(", ")}}`;
  };
  return typeof content === "string" ? content : spelled(content);
}

function isSameWording(typed, question) {
  const plain = (text) => text.trim().toLowerCase().replace(/\s+/g, " ");
  return plain(typed) === plain(asText(question.get("instructions")));
}

/** The reverse of `unquoted`. */
function asLine(content) {
  const text = asText(content);
  return /^$|^["\s]|\s$|[\r\n]/.test(text) ? JSON.stringify(text) : text;
}

function optionLine([name, description]) {
  const start = /:(\s|$)/.test(name) ? JSON.stringify(name) : asLine(name);
  return description ? `${start}: ${asLine(description)}` : start;
}

function writeQuestion(form, question) {
  const [type, criteria] = [question.get("type"), question.get("criteria")];
  const write = (name, content) => (form.elements[name].value = asText(content ?? ""));
  write("type", type);
  write("instructions", question.get("instructions"));
  if (type === "choice") write("options", [...criteria].map(optionLine).join("\n"));
  else if (type === "score") write("levels", criteria.map(asLine).join("\n"));
  else for (const [side, name] of Object.entries(SIDES)) write(name, criteria?.get(side));
}

function drawField({ name, kind }) {
  const box = Object.assign(element("textarea", ""), { rows: 1, dir: "auto", placeholder: kind });
  return element("label", kind, element("bdi", "note", name), box);
}

/** A box that is left empty is a missing value. */
function readFields(fields, boxes) {
  const pairs = fields.map(({ name, kind }, at) => {
    const text = boxes[at].value.trim();
    const value = kind === "number" && JSON_NUMBER.test(text) ? text : JSON.stringify(text || null);
    return `${JSON.stringify(name)}: ${value}`;
  });
  return new TypedJson(`{${pairs.join(", ")}}`);
}

/** The endpoint's own refusal lists names, which the page has a better place for. */
function explainUnknown({ instructions }, questions) {
  const known = [...questions.values()].find((each) => isSameWording(instructions, each));
  if (!known) return "This model answers only the questions that it was trained on. Choose one of them above.";
  const parts = known.get("type") === "score" ? "levels" : "options";
  return `This model was trained on this question, but with other ${parts}. Choose it above to get them back.`;
}
