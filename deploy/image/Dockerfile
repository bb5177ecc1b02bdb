# `build`, beside this file, lays out the root file system and then builds this.
FROM scratch
COPY root/ /
# A number, so that the kubelet can check runAsNonRoot. It is the user that Agones' chart asks for.
USER 1000:1000
# With no arguments, usher takes the part of Agones' allocator or sidecar from its environment.
ENTRYPOINT ["/usher"]
