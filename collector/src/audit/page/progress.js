// Shows that work is under way, and why it failed. Both stay in view however far the page is scrolled.

import { byId, say } from "./dom.js";

const running = new Set();

function showRunning() {
  say(byId("progress"), [...running].at(-1)?.label);
}

export function showProblem(message) {
  byId("problem-text").textContent = message ?? "";
  byId("problem").hidden = !message;
}

// A `button` is marked, and does nothing, until the work ends.
export async function attempt(label, work, button) {
  if (button?.ariaBusy) return;
  if (button) button.ariaBusy = "true";
  const job = { label };
  running.add(job);
  showRunning();
  showProblem(null);
  try {
    await work();
  } catch (error) {
    if (error.status === 401) document.dispatchEvent(new Event("keyrefused"));
    if (error.name !== "AbortError") showProblem(error.message);
  } finally {
    if (button) button.ariaBusy = null;
    running.delete(job);
    showRunning();
  }
}

byId("dismiss").onclick = () => showProblem(null);
