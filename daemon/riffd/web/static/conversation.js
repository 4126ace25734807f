// The session page's conveniences. The page is complete without them.
"use strict";

// A link may name a line that is folded into a call, or one that holds no message.
function showLine() {
  const wanted = Number(/^#L(\d+)$/.exec(location.hash)?.[1]);
  if (!wanted) return;
  const lineOf = (element) => Number(element.id.slice(1));
  const earlier = [...document.querySelectorAll(".conversation [id^=L]")].filter((each) => lineOf(each) <= wanted);
  const target = earlier.sort((a, b) => lineOf(b) - lineOf(a))[0];
  const own = target?.querySelector(":scope > .said > details:not(.note)");
  [own, target?.closest("details"), target?.closest("details.fold")].forEach((fold) => fold?.setAttribute("open", ""));
  return target;
}

// After a reload or Back, the browser goes to where the reader was.
const target = showLine();
if (performance.getEntriesByType("navigation")[0].type === "navigate") target?.scrollIntoView();
addEventListener("hashchange", () => showLine()?.scrollIntoView());

// On a narrow screen the lists have no scroll bar of their own, so they stay closed there.
if (matchMedia("(min-width: 861px)").matches) document.querySelectorAll("details.contents").forEach((list) => (list.open = true));

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-unfold]")) return;
  document.querySelectorAll("details.fold").forEach((fold) => (fold.open = target.dataset.unfold === "all"));
});
