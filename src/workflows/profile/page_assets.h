// What every page of a profile holds.
#pragma once

#include <string_view>

namespace dunnock {

constexpr std::string_view kPageStyle = R"css(
:root { color-scheme: light dark; --page: #f5f4f0; --card: #fff; --ink: #1c1d20; --soft: #5f636b;
  --line: #e3e1db; --mark: #fdf3d3;
  --k0: #2f6fd0; --k1: #17a08a; --k2: #dd7a1c; --k3: #a35bc8; --k4: #d6506f; --k5: #8e939c }
@media (prefers-color-scheme: dark) {
  :root { --page: #121316; --card: #1c1e22; --ink: #e9e9ec; --soft: #a0a4ad; --line: #30333a;
    --mark: #3a3420;
    --k0: #5f9bf2; --k1: #35c2a9; --k2: #f0a04b; --k3: #c288e4; --k4: #ef7d96; --k5: #7c828d } }
* { box-sizing: border-box }
body { margin: 0 auto; padding: clamp(14px, 3vw, 36px); max-width: 1280px; background: var(--page);
  color: var(--ink); font: 14px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums }
h1 { margin: 0; font-size: clamp(20px, 3vw, 28px); line-height: 1.2; overflow-wrap: anywhere }
h2 { margin: 0; font-size: 16px }
p { margin: 4px 0 0; color: var(--soft); overflow-wrap: anywhere }
a { color: inherit; text-decoration: none }
code { font: 12px ui-monospace, monospace; color: var(--ink); white-space: nowrap }
.k0 { --kind: var(--k0) } .k1 { --kind: var(--k1) } .k2 { --kind: var(--k2) }
.k3 { --kind: var(--k3) } .k4 { --kind: var(--k4) } .k5 { --kind: var(--k5) }
i { display: inline-block; width: 9px; height: 9px; margin-right: 7px; border-radius: 2px;
  background: var(--kind) }
section, dl div { background: var(--card); border: 1px solid var(--line); border-radius: 10px }
dl { display: flex; flex-wrap: wrap; gap: 12px; margin: 20px 0 }
dl div { flex: 1 1 140px; padding: 12px 16px }
dt { color: var(--soft); font-size: 13px }
dd { margin: 0; font-size: 22px; font-weight: 600; white-space: nowrap }
.legend { display: flex; flex-wrap: wrap; gap: 2px 18px; margin: 0 2px 10px; font-size: 13px }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr));
  gap: 12px; margin-bottom: 12px }
.charts.dense { grid-template-columns: 100% }
.charts section { display: flex; flex-direction: column; padding: 16px; min-width: 0 }
.charts p { font-size: 13px }
.charts .missing { flex: 1; display: grid; place-items: center; margin-top: 12px; padding: 28px 9%;
  border: 1px dashed var(--line); border-radius: 8px; text-align: center; font-size: 14px }
figure { margin: auto 0 0; padding: 22px 0 26px 62px }
svg { display: block; width: 100%; height: 160px; overflow: visible }
svg line { stroke: var(--line) }
svg text { fill: var(--soft); font-size: 11px }
svg rect { fill: var(--kind) }
.dense rect { stroke: var(--kind); stroke-width: .4px }
svg .hit { fill: transparent; stroke: none }
svg a:hover .hit { fill: var(--ink); fill-opacity: .09 }
ol { display: grid; grid-template-columns: auto repeat(3, 1fr); gap: 14px; margin: 6px 0 0;
  padding: 10px 0 0; border-top: 1px solid var(--line); list-style: none; font-size: 13px }
ol::before { content: attr(aria-label); color: var(--soft) }
ol li { min-width: 0; overflow-wrap: anywhere }
ol b { display: block; padding-left: 16px }
table { width: 100%; border-collapse: collapse; font-size: 13px }
th, td { padding: 6px 12px; text-align: right; white-space: nowrap }
tr > :nth-child(-n+3) { text-align: left }
thead th { position: sticky; top: 0; z-index: 1; background: var(--card);
  box-shadow: 0 1px var(--line) }
section:has(table) { overflow: clip }
th button { all: unset; padding: 5px 0; cursor: pointer }
th button:focus-visible { text-decoration: underline }
th[aria-sort=descending] button::after { content: " \2193" }
tbody tr { border-top: 1px solid var(--line); scroll-margin-top: 30vh }
tbody tr:hover, tbody tr:target { background: var(--mark) }
tbody th { font-weight: 600 }
td:nth-child(2) { width: 30%; white-space: normal; overflow-wrap: anywhere }
td:nth-child(3), td.fused, small { color: var(--soft) }
small { display: block; font-size: 11px }
td[style] { min-width: 92px; background: linear-gradient(var(--kind), var(--kind)) no-repeat
  right 12px top calc(50% + 11px) / calc((100% - 24px) * var(--share)) 3px }
@media (max-width: 1000px) { tr > :nth-child(3) { display: none } }
@media (max-width: 720px) {
  tr > :nth-child(2), tr > :nth-child(4), svg .minor, ol::before { display: none }
  ol { grid-template-columns: repeat(3, 1fr); gap: 6px } section:has(table) { overflow-x: auto }
  table { font-size: 12px } th, td { padding: 7px 4px } td[style] { min-width: 0 }
  tbody th { white-space: normal; overflow-wrap: anywhere } tbody i { margin-right: 4px }
  td[style] { background-position: right 4px top calc(50% + 11px);
    background-size: calc((100% - 8px) * var(--share)) 3px } }
)css";

/// A column of numbers sorts from its largest, and a second click restores the order of the layers.
constexpr std::string_view kPageScript = R"js(
const body = document.querySelector("tbody"), rows = [...body.rows];
for (const button of document.querySelectorAll("th button")) {
  const heading = button.parentNode;
  button.onclick = () => {
    const sorts = !heading.hasAttribute("aria-sort");
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    if (sorts) heading.setAttribute("aria-sort", "descending");
    const value = row => sorts ? Number(row.cells[heading.cellIndex].dataset.value ?? -1) : 0;
    body.append(...[...rows].sort((a, b) => value(b) - value(a)));
  };
}
)js";

}  // namespace dunnock
