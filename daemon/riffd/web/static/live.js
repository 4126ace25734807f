// Keeps a page as fresh as a reload would make it, and says so whenever it cannot.
"use strict";

const PULSE_MILLISECONDS = 1000;
const PATIENCE_MILLISECONDS = 30_000;
// A page that is slow to make, such as a long session that is still growing, rests this many times as long.
const REST = 4;

const main = document.querySelector("main");
const paused = document.getElementById("paused");
const hasSelection = () => !getSelection().isCollapsed && getSelection().containsNode(main, true);

function showState(state) {
  document.body.dataset.state = state;
  document.querySelectorAll(".strip:not(.demo)").forEach((strip) => (strip.hidden = strip.id !== state));
}

async function takePulse() {
  const response = await fetch(main.dataset.pulseUrl, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
  if (!response.ok) throw new Error(`${response.status}`);
  return response.text();
}

async function refresh() {
  const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
  const fresh = page.querySelector("main");
  if (fresh.dataset.pulse === "hung" || hasSelection()) return;
  // An error page has other scripts than the page that it stands for.
  if (fresh.dataset.code !== main.dataset.code) return location.reload();
  const arrived = [...fresh.querySelectorAll("[data-arrival]")].filter((row) => !document.getElementById(row.id));
  arrived.forEach((row) => row.classList.add("arrived"));
  if (arrived.length) announce(`New ${arrived[0].dataset.arrival}: ${arrived[0].querySelector(".title").textContent}`);
  document.title = page.title;
  // What the reader has typed or unfolded stays.
  const callbacks = { beforeNodeMorphed: (node) => node.nodeName !== "FORM", beforeAttributeUpdated: (name) => name !== "open" };
  Idiomorph.morph(main, fresh, { callbacks });
  document.dispatchEvent(new Event("redraw"));
}

async function follow() {
  let [refreshedAt, restsUntil] = [Date.now(), 0];
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PULSE_MILLISECONDS));
    if (document.hidden) continue;
    try {
      const pulse = await takePulse();
      const [state] = pulse.split("-");
      showState(state);
      // "5 min ago" goes stale too. Without a daemon a refresh takes the lock, which only a failure is worth.
      const isStale = (state === "running" || main.dataset.code === "503") && Date.now() - refreshedAt > 1000 * main.dataset.refreshSeconds;
      const hasChanged = state !== "hung" && pulse !== main.dataset.pulse;
      paused.hidden = !(hasChanged && hasSelection());
      if ((hasChanged || isStale) && !hasSelection() && Date.now() >= restsUntil) {
        const startedAt = Date.now();
        await refresh();
        refreshedAt = Date.now();
        restsUntil = refreshedAt + Math.min(REST * (refreshedAt - startedAt), PATIENCE_MILLISECONDS / 2);
      }
    } catch {
      showState("unreachable");
    }
  }
}

paused.querySelector("button").addEventListener("click", () => getSelection().removeAllRanges());
follow();
