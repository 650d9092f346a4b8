// What all pages share: calling the API, asking before a grave step, and saying what went wrong.

const csrf = document.querySelector("meta[name=csrf]").content;
const failure = document.getElementById("failure");
const question = document.getElementById("question");
const UNREACHED = "Colosight can’t be reached, so this may not have been saved. Try again.";
const REFUSALS = {
  401: "You are logged out. Reload the page to log in.",
  413: "This is too large to send. Split the file, and upload each part.",
};

export function fail(message) {
  failure.textContent = message;
  failure.hidden = !message;
}

// Resolves to the response, or to null once the failure is on the screen.
export async function call(method, path, body) {
  const json = body !== undefined && !(body instanceof FormData);
  fail("");
  try {
    const response = await fetch(path, {
      method,
      headers: { "X-CSRF-Token": csrf, ...(json && { "Content-Type": "application/json" }) },
      body: json ? JSON.stringify(body) : body,
    });
    if (response.ok) return response;
    // A proxy's own refusal is no JSON, and over HTTP/2 it has no status text either.
    const problem = await response.json().catch(() => ({}));
    fail(REFUSALS[response.status] ?? problem.detail ?? UNREACHED);
  } catch {
    fail(UNREACHED);
  }
  return null;
}

export function confirmed(button) {
  if (!button.dataset.confirm) return true;
  question.querySelector("h2").textContent = button.dataset.confirm;
  question.querySelector(".primary").textContent = button.textContent;
  question.returnValue = "";
  question.showModal();
  return new Promise((resolve) => {
    question.onclose = () => resolve(question.returnValue === "yes");
  });
}

export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

document.addEventListener("click", async ({ target }) => {
  if (target === failure) fail("");
  const button = target.closest("[data-api]");
  if (!button || !(await confirmed(button))) return;
  const [method, path] = button.dataset.api.split(" ");
  button.disabled = true;
  if (await call(method, path, JSON.parse(button.dataset.body))) location.reload();
  else button.disabled = false;
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submits]")) target.form.requestSubmit();
});

// A picture whose pixels are gone gives way to the words behind it.
document.addEventListener("error", ({ target }) => target.matches?.(".picture img") && target.remove(), true);

// Parts of a page that wait for the service are fetched again, less and less often.
async function refresh(delay) {
  const parts = document.querySelectorAll("[data-refreshes]");
  if (!parts.length) return;
  const response = document.hidden ? null : await fetch(location.href).catch(() => null);
  if (response?.ok) {
    const fresh = parse(await response.text());
    for (const part of parts) {
      const next = fresh.getElementById(part.id);
      if (next && !next.isEqualNode(part)) part.replaceWith(next);
    }
    document.dispatchEvent(new CustomEvent("refreshed", { detail: fresh }));
  }
  setTimeout(refresh, delay, Math.min(delay * 1.3, 10000));
}
setTimeout(refresh, 500, 700);
