// Asking the server, with the token if there is one.

const TIMEOUT_MS = 10_000;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  // A header holds bytes, one to a character.
  set: (text) =>
    sessionStorage.setItem("token", String.fromCharCode(...new TextEncoder().encode(text))),
  forget: () => sessionStorage.removeItem("token"),
};

/** GET, or POST if there is a body. */
export async function ask(path, parameters = {}, body = undefined) {
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, {
    method: body ? "POST" : "GET",
    headers: token.get() ? { Authorization: `Bearer ${token.get()}` } : {},
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const answer = await response.json();
  if (!response.ok) throw new Refused(response.status, answer.error);
  return answer;
}
