# Lets bubblewrap start inside the containers, by loosening their own confinement.
x-nested: &nested
  security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

services:
  server: *nested
  worker: *nested
