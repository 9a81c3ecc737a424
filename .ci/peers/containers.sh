# shellcheck shell=bash
# Part of .ci/install: a Docker engine for the container test, and stand-ins for the two base
# images, golang and zookeeper, so that the test needs no registry of images.

# The engine is unpacked, not installed, so that no service starts and no other engine is replaced.
engine_from_debian() {
  local package
  mkdir "$1"
  (cd "$1" && apt-get download -qq -o APT::Sandbox::User=root docker.io containerd runc)
  for package in "$1"/*.deb; do
    dpkg-deb -x "$package" "$1"
    rm "$package"
  done
}

base_from_debootstrap() {
  debootstrap --variant=minbase "$2" "$1" >/dev/null
  rm -r "$1"/usr/share/{doc,info,locale,man} "$1"/var/{cache,lib}/apt
}

# Besides Go, it has the modules as a file proxy, and their compiled packages from Go's cache.
golang_stand_in() {
  local files=$1/files cache
  cache=$(go env GOCACHE)
  mkdir "$1"
  cp -a "$peers/debian" "$files"
  mkdir -p "$files/usr/local/go" "$files/gocache"
  cp -RL "$(go env GOROOT)"/{bin,pkg,src,lib,go.env,VERSION} "$files/usr/local/go"
  install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$files/etc/ssl/certs/ca-certificates.crt"

  go mod download -C ../..
  GOPROXY=file://$(go env GOMODCACHE)/cache/download GOMODCACHE=$1/modules go mod download -C ../.. -modcacherw
  mv "$1/modules/cache/download" "$files/goproxy"

  CGO_ENABLED=0 go list -C ../.. -trimpath -deps -export -f '{{.Export}}' ./tools/gregor | grep . | sed "s|^$cache/||" >"$1/outputs"
  sed 's|.*/||; s|-d$||' "$1/outputs" | (cd "$cache" && grep -rlFf - --include='*-a' .) >"$1/actions"
  cat "$1/outputs" "$1/actions" | (cd "$cache" && xargs cp --parents -t "$files/gocache")

  tar -cf "$1/image.tar" -C "$files" --exclude='./usr/local/go/*/testdata' --exclude='./usr/local/go/*_test.go' .
  rm -r "$files" "$1"/{modules,outputs,actions}
}

zookeeper_stand_in() {
  local files=$1/files
  mkdir "$1"
  cp -a "$peers/debian" "$files"
  mkdir "$files"/{data,datalog}
  jlink --add-modules java.se,jdk.unsupported,jdk.management --output "$files/opt/java"
  cp -R "$peers/zookeeper-3.9" "$files/opt/zookeeper"
  install -D zkServer.sh "$files/usr/local/bin/zkServer.sh"
  tar -cf "$1/image.tar" -C "$files" .
  rm -r "$files"
}

install_debian_packages debootstrap iptables iproute2 libdevmapper1.02.1 libseccomp2
debian=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
provide docker engine_from_debian "$debian"
provide compose from_conda docker-compose=2.40.1
provide debian base_from_debootstrap "$debian"
provide golang-image golang_stand_in "$debian $(go env GOVERSION) $(cksum <../../go.sum)"
provide zookeeper-image zookeeper_stand_in "$debian $(cat "$peers/zookeeper-3.9/.spec" zkServer.sh | cksum)"
