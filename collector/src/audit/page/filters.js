// The filters. The page's address holds those in force, and the form holds those being edited.

import { byId, say } from "./dom.js";

const form = byId("filters");
const fields = [...form.querySelectorAll("[name]")];
const localZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

const isFilter = (name) => fields.some((field) => field.name === name);
const queryOf = (entries) => ({ tz: localZone, ...Object.fromEntries(entries.filter(([name, value]) => isFilter(name) && value)) });
const inAddress = () => [...new URLSearchParams(location.search)];

export const shownQuery = () => queryOf(inAddress());
export const formQuery = () => queryOf(fields.map((field) => [field.name, field.value.trim()]));

export function isEdited() {
  const [edited, shown] = [formQuery(), shownQuery()];
  return fields.some(({ name }) => edited[name] !== shown[name]);
}

export function putInAddress(query) {
  history.pushState(null, "", `?${new URLSearchParams(queryOf(Object.entries(query)))}`);
}

export function fillForm() {
  const query = shownQuery();
  for (const field of fields) field.value = query[field.name] ?? "";
  const more = byId("more-filters");
  more.open ||= fields.some((field) => more.contains(field) && field.name !== "tz" && field.value);
  // Mail programs add parameters to links. A misspelt filter looks the same, so they are named.
  const ignored = inAddress().map(([name]) => name).filter((name) => !isFilter(name));
  say(byId("ignored"), ignored.length > 0 && `Not a filter, so left out of this query: ${ignored.join(", ")}.`);
}
