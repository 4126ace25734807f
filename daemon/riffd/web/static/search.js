// The address names a line, and the match may be far down in it.
"use strict";

const showMatch = () => document.getElementById("match")?.scrollIntoView({ block: "center", behavior: "instant" });

// After a reload or Back, the browser goes to where the reader was.
if (performance.getEntriesByType("navigation")[0].type === "navigate") {
  showMatch();
  addEventListener("load", showMatch);
}
