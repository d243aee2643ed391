// Exports, their manifests, and the report.

import { request } from "./api.js";
import { button, byId, counted } from "./dom.js";
import { refreshVerification } from "./verification.js";

function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// The manifest lives only in its button, which goes with the next query, export or sign-out.
export function forgetExport() {
  byId("exported").replaceChildren();
}

export async function exportRecords(query) {
  forgetExport();
  const format = byId("format").value;
  const reply = await request(`/export/${format}`, query);
  const name = `audit.${format}`;
  save(await reply.blob(), name);
  const manifest = decodeURIComponent(reply.headers.get("reach-manifest"));
  const saveManifest = button("Save its manifest", () => save(new Blob([manifest]), `${name}.manifest.json`));
  byId("exported").replaceChildren(`Exported ${counted(JSON.parse(manifest).count, "row")} to ${name}. `, saveManifest);
}

export async function downloadReport(query) {
  save(await (await request("/report", query)).blob(), "audit-report.html");
  // Making a report verifies the log.
  await refreshVerification();
}

byId("format").onchange = forgetExport;
