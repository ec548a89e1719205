// Uploads and downloads, with progress. They use Flask routes, since Dash would hold a file as text.
(() => {
  const MAX_UPLOAD_BYTES = 1e9;

  function showProgress(text, fraction) {
    const progressElement = document.getElementById("transfer");
    progressElement.hidden = !text;
    progressElement.textContent = text;
    progressElement.className = fraction === undefined ? "indeterminate" : "";
    progressElement.style.setProperty("--fraction", `${(fraction ?? 1) * 100}%`);
  }

  function reportFailure(message) {
    showProgress("");
    window.workbench.send("report_failure", { message });
  }

  function createRequest(method, url, body, onSuccess) {
    const xhr = new XMLHttpRequest();
    xhr.open(method, url);
    xhr.responseType = "blob";
    xhr.onerror = () => reportFailure("The file could not be read or sent. Check that EBM Workbench is still running, and try again.");
    xhr.onload = async () => {
      if (xhr.status === 200) return onSuccess(xhr);
      const reply = await xhr.response.text().then(JSON.parse).catch(() => ({}));
      reportFailure(reply.error ?? `The server refused the request (status ${xhr.status}).`);
    };
    return { xhr, start: () => xhr.send(body) };
  }

  function uploadFiles(url, files) {
    if (!files.length) return;
    if ([...files].some((file) => file.size > MAX_UPLOAD_BYTES)) return window.workbench.send("report_too_large");
    const form = new FormData(), names = [...files].map((file) => file.name).join(" and ");
    for (const file of files) form.append("file", file);
    const { xhr, start } = createRequest("POST", url, form, async ({ response }) => {
      const { location, command, arguments: args } = JSON.parse(await response.text());
      if (location) return window.location.assign(location);
      showProgress("");
      window.workbench.send(command, args);
    });
    xhr.upload.onprogress = ({ loaded, total }) => showProgress(`Uploading ${names}: ${Math.floor((100 * loaded) / total)}%`, loaded / total);
    xhr.upload.onload = () => showProgress(`Reading ${names}…`);
    showProgress(`Uploading ${names}`, 0);
    start();
  }

  window.workbench.download = (url) => {
    showProgress("Preparing the file…");
    createRequest("GET", url, null, (xhr) => {
      const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(xhr.response) });
      link.download = decodeURIComponent(xhr.getResponseHeader("X-File-Name"));
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60000);
      showProgress("");
    }).start();
  };

  document.addEventListener("click", (event) => {
    const url = event.target.closest("[data-upload]")?.dataset.upload;
    if (!url) return;
    document.getElementById("file-chooser")?.remove();
    const fileInput = Object.assign(document.createElement("input"), { type: "file", id: "file-chooser", hidden: true });
    // A SAS table comes with a catalog of its value labels.
    fileInput.multiple = true;
    fileInput.onchange = () => uploadFiles(url, fileInput.files);
    document.body.append(fileInput);
    fileInput.click();
  });

  // A file dropped anywhere is uploaded to the page's data-drop URL, instead of navigating to the file.
  for (const eventType of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(eventType, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      document.documentElement.classList.toggle("drag-over", eventType === "dragover");
      const url = document.querySelector("[data-drop]")?.dataset.drop;
      if (eventType === "drop" && url) uploadFiles(url, event.dataTransfer.files);
    });
  }
})();
