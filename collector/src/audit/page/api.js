// The key, and requests made with it.

// Ends every request under way at sign-out, so that no answer reaches the next person.
let session = new AbortController();

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem("key") !== null;

// A key that was copied from a mail or a document brings quotes and invisible characters with it.
export function useKey(pasted) {
  const key = pasted.replace(/\p{Cf}/gu, "").replace(/^[\s\p{Quotation_Mark}`]+|[\s\p{Quotation_Mark}`]+$/gu, "");
  if (!/^[ -~]+$/.test(key)) throw new Error("That is not a key: it has characters that no key has. Copy it again.");
  forgetKey();
  sessionStorage.setItem("key", key);
}

export function forgetKey() {
  sessionStorage.clear();
  session.abort();
  session = new AbortController();
}

export async function request(path, query = {}, method = "GET") {
  const options = { method, headers: { authorization: `Bearer ${sessionStorage.getItem("key")}` }, signal: session.signal };
  const reply = await fetch(`api/audit${path}?${new URLSearchParams(query)}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached. Try again in a moment.");
  });
  if (reply.ok) return reply;
  const error = await reply.json().catch(() => ({}));
  throw new Refusal(error.message ?? `The server answered ${reply.status}.`, reply.status);
}

// Numbers keep the digits that were recorded, however many there are.
export async function requestJson(path, query, method) {
  const exact = (_, value, context) =>
    typeof value === "number" && context && context.source !== String(value) ? JSON.rawJSON(context.source) : value;
  return JSON.parse(await (await request(path, query, method)).text(), exact);
}
