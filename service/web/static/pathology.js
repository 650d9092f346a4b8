// Previews and imports a laboratory's file, and matches jars without leaving the page.

import { call, confirmed, parse } from "./forms.js";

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
  if (form?.dataset.posts) form.querySelector(".primary").disabled = !form.querySelector(":checked");
});
upload?.addEventListener("change", () => send(true));

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form !== upload && !form.dataset.posts) return;
  event.preventDefault();
  if (form === upload) return send(false);
  const [jar, fields] = [form.closest(".jar"), new FormData(form)];
  let body = Object.fromEntries(fields);
  if (form.dataset.posts === "match") {
    const reason = jar.querySelector("[name=reason]");
    if (reason?.reportValidity() === false || !(await confirmed(submitter))) return;
    const lesions = "none" in submitter.dataset ? [] : fields.getAll("lesions").map(Number);
    body = { study_id: Number(form.dataset.study) || null, lesions, rematch_reason: reason?.value };
  }
  if (await call("POST", `/api/v1/pathology/jars/${jar.dataset.jar}/${form.dataset.posts}`, body)) await showJars();
});
