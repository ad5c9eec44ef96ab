// The token, which a tab keeps until it is closed or any tab signs out.

import { bar, make, openDialog } from "./dom.js";

const signOuts = new BroadcastChannel("sign-out");
/** @type {Promise<void> | undefined} */
let asking;

export const token = () => sessionStorage.getItem("token");
export const isAsking = () => Boolean(asking);

export function askForToken() {
  asking ??= new Promise((resolve) => {
    const input = make("input", { type: "password", required: true, ariaLabel: "Token", pattern: "[!-~]+" });
    const form = make("form", {}, bar(input, make("button", { className: "primary" }, "Sign in")));
    const why = token() ? "That token was not accepted." : "This server needs its token.";
    const dialog = openDialog("Sign in", make("p", {}, why), form);
    dialog.querySelector("button")?.remove();
    input.focus();
    form.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("token", input.value);
      dialog.close();
    };
    dialog.addEventListener("close", () => {
      asking = undefined;
      resolve();
    });
  });
  return asking;
}

/** Loading the page anew also takes the data off the screen. */
function forget() {
  sessionStorage.removeItem("token");
  location.reload();
}

export function signOut() {
  signOuts.postMessage("");
  forget();
}

signOuts.onmessage = forget;
