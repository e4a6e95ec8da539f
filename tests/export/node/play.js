// Decides each case of cases.json with the docs' loop, and prints what happened as JSON.
import { readFileSync } from "node:fs";
import { decide } from "./decide.js";

const results = [];
for (const { cells, fails } of JSON.parse(readFileSync("cases.json"))) {
  const asked = [];
  const { out } = await decide(async (feature) => {
    asked.push(feature);
    return fails.includes(feature) ? null : cells;
  });
  const outputs = Object.entries(out).map(([name, { data }]) => [name, [...data].map(Number)]);
  results.push({ asked, ...Object.fromEntries(outputs) });
}
console.log(JSON.stringify(results));
