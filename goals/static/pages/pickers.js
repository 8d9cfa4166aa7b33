// File pickers. Each names what was chosen, and a folder is packed as one tar, since a form cannot carry paths.

const BLOCK = 512;
const NAMED = 3;
const utf8 = new TextEncoder();

// With no permissions, which a browser does not know. The server then decides.
function header(type, size) {
  const block = new Uint8Array(BLOCK);
  const put = (at, text) => block.set(utf8.encode(text), at);
  put(0, "-");
  put(124, size.toString(8).padStart(11, "0"));
  put(148, `        ${type}`);
  put(257, "ustar\u000000");
  put(148, `${block.reduce((sum, byte) => sum + byte).toString(8).padStart(6, "0")}\0`);
  return block;
}

function record(type, content) {
  return [header(type, content.size), content, new Uint8Array((BLOCK - (content.size % BLOCK)) % BLOCK)];
}

// A path goes in a record of its own, which starts with its own length.
function member(path, content) {
  const text = ` path=${path}\n`;
  const bytes = utf8.encode(text).length;
  const length = bytes + String(bytes + String(bytes).length).length;
  return [...record("x", new Blob([length + text])), ...record("0", content)];
}

function packed(files, name) {
  // The server leaves .git out, and says so. Only its name has to travel.
  const contents = new Map(files.map((file) => {
    const git = file.webkitRelativePath.match(/^.*?\/\.git(?=\/)/);
    return git ? [git[0], new Blob()] : [file.webkitRelativePath, file];
  }));
  return new File([...[...contents].flatMap((each) => member(...each)), new Uint8Array(2 * BLOCK)], `${name}.tar`);
}

function checkSize(form) {
  const inputs = [...form.querySelectorAll("input[type=file][name]")];
  const bytes = inputs.flatMap((input) => [...input.files]).reduce((sum, file) => sum + file.size, 0);
  form.querySelector(".picker input").setCustomValidity(bytes > form.dataset.mostBytes ? form.dataset.tooLarge : "");
}

document.addEventListener("change", ({ target: input }) => {
  // An offer to replace files was made for the form as it was.
  if (input.form?.id) document.querySelector(`[data-refusal]:has([name=replace][form="${input.form.id}"])`)?.remove();
  const picker = input.closest(".picker");
  if (!picker) return;
  const files = [...input.files];
  let names = files.slice(0, NAMED).map(({ name }) => name).join(", ") + (files.length > NAMED ? ` +${files.length - NAMED}` : "");
  if (input.webkitdirectory) {
    const folder = files[0]?.webkitRelativePath.split("/")[0];
    const archive = new DataTransfer();
    if (folder) archive.items.add(packed(files, folder));
    picker.querySelector("input[hidden]").files = archive.files;
    names = folder ? `${folder}/` : "";
  }
  picker.querySelector("[role=status]").textContent = names;
  checkSize(input.form);
});

document.addEventListener("reset", ({ target: form }) => {
  for (const names of form.querySelectorAll(".picker [role=status]")) names.textContent = "";
});
