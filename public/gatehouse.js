// What every page loads. Each page works without it.

import { drawCharts } from "./charts.js";
import { enhance } from "./conveniences.js";
import { listenToKeys } from "./keyboard.js";
import { keepLive } from "./live.js";

enhance(document);
listenToKeys();
keepLive();
drawCharts();

document.querySelector(".sidebar nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
document.querySelector("tbody tr[aria-current]")?.scrollIntoView({ block: "nearest" });

// A reload or a shared link should not confirm the same change again.
const address = new URL(location.href);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}

document.addEventListener("click", ({ target }) => {
  const menu = document.querySelector("details.menu[open]");
  if (menu && target instanceof Node && !menu.contains(target)) menu.removeAttribute("open");
});
