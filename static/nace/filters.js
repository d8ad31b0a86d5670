// <form data-tidy> leaves its empty fields out of the address, which people share.
document.querySelector("form[data-tidy]").addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});
