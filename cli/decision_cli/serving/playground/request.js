// Reads the forms into a System One request, and sends it. The page's scripts share one scope.

/** A fault that the page shows as it is. */
class Problem extends Error {}

/** JSON as it was typed. Parsing it would round long numbers and move numeric keys. */
class TypedJson {
  constructor(text) {
    try {
      JSON.parse(text);
    } catch (error) {
      throw new Problem(`The state is not JSON: ${error.message}`);
    }
    this.text = text.trim();
    if (!/^[[{]/.test(this.text)) throw new Problem("A JSON state must be an object or an array.");
  }
}

/** Also writes a Map, because an object would sort options named "2" and "1". */
function toJson(value, indent = "") {
  if (value instanceof TypedJson) return value.text;
  if (Array.isArray(value)) return `[${value.map((item) => toJson(item)).join(", ")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const inner = `${indent}  `;
  const lines = (value instanceof Map ? [...value] : Object.entries(value))
    .filter(([, item]) => item !== undefined)
    .map(([key, item]) => `${inner}${JSON.stringify(key)}: ${toJson(item, inner)}`);
  return `{\n${lines.join(",\n")}\n${indent}}`;
}

function linesOf(text, what) {
  const lines = text.split("\n").map((line) => line.trim()).filter(Boolean);
  if (lines.length < 2) throw new Problem(`Give at least two ${what}, one a line.`);
  return lines;
}

/** In double quotes, as JSON writes them, a line can hold any text. */
function unquoted(text) {
  try {
    return text.startsWith('"') ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

function readOptions(text) {
  const options = new Map();
  for (const line of linesOf(text, "options")) {
    // A colon without a space after it, as in "10:30", belongs to the name.
    const [, ...parts] = line.match(/^("(?:[^"\\]|\\.)*"|.+?)\s*(?::(?:\s+(.*))?)?$/s);
    const [name, description] = parts.map((part = "") => unquoted(part));
    if (options.has(name)) {
      const hint = description ? " If the colon is a part of the name, put the name in double quotes." : "";
      throw new Problem(`The option "${name}" is there twice.${hint}`);
    }
    options.set(name, description || null);
  }
  return options;
}

function readQuestion(form) {
  const text = (name) => form.elements[name].value.trim();
  const question = { type: text("type"), instructions: text("instructions") };
  if (!question.instructions) throw new Problem("Type a question.");
  if (question.type === "choice") return { ...question, criteria: readOptions(text("options")) };
  if (question.type === "score") return { ...question, criteria: linesOf(text("levels"), "levels").map(unquoted) };
  const sides = [["true", text("yes")], ["false", text("no")]].filter(([, meaning]) => meaning);
  return { ...question, criteria: sides.length ? new Map(sides) : undefined };
}

function requestBody({ state, name, question }, extra) {
  return toJson({ state, questions: new Map([[name, question]]), ...extra });
}

async function send(asked, signal) {
  let response, text;
  try {
    const body = requestBody(asked, { debug: true });
    const headers = { "Content-Type": "application/json" };
    response = await fetch("/v1/systemone", { method: "POST", headers, body, signal });
    text = await response.text();
  } catch {
    throw new Problem("The server did not answer. Is the command still running?");
  }
  let reply = null;
  try {
    reply = JSON.parse(text);
  } catch {
    // SageMaker cuts a long error short, and what is left is shown below.
  }
  if (response.ok && reply?.answers?.[asked.name]) return reply;
  const problem = new Problem(errorMessage(reply) ?? `HTTP ${response.status}: ${text.slice(0, 500)}`);
  throw Object.assign(problem, { code: reply?.code });
}

function errorMessage(reply) {
  const found = reply?.detail ?? reply?.error;
  if (!Array.isArray(found)) return found?.message ?? found;
  // The form has no field called "criteria", and the message about its size says what it counts.
  const worded = ({ loc, msg }) =>
    loc.at(-1) === "criteria" ? `${msg[0].toUpperCase()}${msg.slice(1)}.` : `${loc.at(-1)}: ${msg}`;
  return found.map(worded).join("; ");
}
