// Previews and imports a laboratory's file, and matches jars without leaving the page.

import { call, parse } from "./forms.js";

const upload = document.getElementById("upload");

// The file stays in the browser between the preview and the import, so the server keeps no copy.
async function send(dryRun) {
  const result = document.getElementById("result");
  const query = new URLSearchParams({ dry_run: dryRun, dates: upload.dates.value });
  const body = new FormData(upload);
  result.textContent = upload.file.files.length ? "Reading the file…" : "";
  if (!upload.file.files.length) return;
  upload.file.disabled = upload.dates.disabled = true;
  const response = await call("POST", `/pathology/imports?${query}`, body);
  upload.file.disabled = upload.dates.disabled = false;
  result.replaceChildren(...(response ? parse(await response.text()).body.childNodes : []));
  if (response && !dryRun) {
    upload.reset();
    await showJars();
  }
}

async function showJars() {
  const response = await call("GET", location.href);
  if (response) document.getElementById("jars").replaceWith(parse(await response.text()).getElementById("jars"));
}

document.addEventListener("change", ({ target: { form } }) => {
  if (form === upload) send(true);
  if (form?.dataset.study) form.querySelector(".primary").disabled = !form.querySelector(":checked");
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form !== upload && !form.dataset.posts) return;
  event.preventDefault();
  if (form === upload) return send(false);
  const fields = new FormData(form);
  const body = form.dataset.study
    ? { study_id: Number(form.dataset.study), lesions: fields.getAll("lesions").map(Number) }
    : Object.fromEntries(fields);
  const path = `/api/v1/pathology/jars/${form.closest(".jar").dataset.jar}/${form.dataset.posts}`;
  if (await call("POST", path, body)) await showJars();
});
