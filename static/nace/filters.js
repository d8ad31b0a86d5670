// <form data-tidy> leaves its empty fields out of the address, which people share.
const form = document.querySelector("form[data-tidy]");
form.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  if (!formData.has("since") && !formData.has("until")) formData.delete("dated");
});

// An export takes the filters as they are typed, sent or not.
for (const link of document.querySelectorAll("a[data-export]")) {
  form.addEventListener("input", () => (link.search = new URLSearchParams(new FormData(form))));
}

// A phone shows only the search box and the filters in use, until it is asked for the rest.
const more = document.querySelector(".more-filters");
more.addEventListener("click", () => (more.ariaExpanded = String(more.ariaExpanded !== "true")));
for (const field of document.querySelectorAll(".call-filters .field:not(.field-q)")) {
  const { name, value } = field.querySelector("input, select");
  field.classList.toggle("unused", !(name === "dated" ? form.since.value || form.until.value : value));
}
