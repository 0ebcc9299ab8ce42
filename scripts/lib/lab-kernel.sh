# Fetches the lab's kernel. It is Debian's, unpacked into a cache, with the siw module added.
# shellcheck shell=bash

lab_cache=${LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/dapple-lab}
lab_kernel=$lab_cache/kernel

# unpack DIRECTORY PACKAGE...
unpack() {
    local directory=$1 archive
    shift
    apt-get download -qq "$@"
    for archive in ./*.deb; do
        dpkg-deb -x "$archive" "$directory"
        rm "$archive"
    done
}

# dependency PACKAGE PATTERN: prints the package's first dependency that matches.
dependency() {
    apt-cache depends "$1" 2>/dev/null | awk -v pattern="$2" '
        $1 ~ /Depends:/ && $2 ~ pattern && !found++ { print $2 }
        END { exit !found }'
}

# Mirrors drop superseded kernels, so apt needs fresh lists. Keeping them here needs no root.
fetch_package_lists() {
    local mirror
    mkdir -p lists/partial
    export APT_CONFIG=$PWD/apt.conf
    cat >"$APT_CONFIG" <<END
Dir::State::Lists "$PWD/lists";
Dir::Cache "$PWD";
APT::Sandbox::User "$(id -un)";
END
    apt-get update -qq || true # one unreachable source is no reason to stop
    # shellcheck disable=SC2016 # apt's own variable
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' | sed -n 1p)
    if [[ $mirror ]] && ! dependency linux-image-6.12-amd64 . >/dev/null; then
        echo "deb ${mirror%/}-security bookworm-security main" >security.list
        echo "Dir::Etc::SourceList \"$PWD/security.list\";" >>"$APT_CONFIG"
        apt-get update -qq
    fi
}

# The tests were written on 6.12, which Debian 12 has in its security archive, beside 6.1.
kernel_package() {
    dependency linux-image-6.12-amd64 '^linux-image-' ||
        dependency linux-image-amd64 '^linux-image-'
}

# Debian's kernels leave soft iWARP out, so it is built from the matching source.
build_siw() {
    local release=$1 series headers=linux-headers-$1 common
    series=linux-source-$(cut -d. -f1,2 <<<"$release")
    common=$(dependency "$headers" '-common$')
    unpack sdk "$headers" "$common" "$(dependency "$headers" '^linux-kbuild-')" "$series"

    # The source is over a gigabyte, so tar stops at a file that comes just after the driver.
    tar -xf "sdk/usr/src/$series.tar.xz" --occurrence=1 --strip-components=4 \
        "$series/drivers/infiniband/sw/siw" "$series/drivers/input/Kconfig"
    echo "include $PWD/sdk/usr/src/$common/Makefile" >"sdk/usr/src/$headers/Makefile"
    rm -f "sdk/usr/src/$headers/vmlinux" # with it, kbuild would want pahole
    MAKEFLAGS='' make -s -j"$(nproc)" -C "sdk/usr/src/$headers" M="$PWD/siw" CONFIG_RDMA_SIW=m \
        KCFLAGS=-g0 modules >siw.log 2>&1 || die "could not build siw: $(<siw.log)"
    cp siw/siw.ko "kernel/lib/modules/$release/"
}

fetch_kernel() (
    say "fetching a kernel into $lab_cache and building siw for it (once; a minute or two)"
    rm -rf "$lab_cache/partial"
    mkdir "$lab_cache/partial"
    cd "$lab_cache/partial" || exit

    fetch_package_lists
    package=$(kernel_package) || die "apt knows of no Debian kernel for amd64"
    release=${package#linux-image-}
    unpack kernel "$package"
    [[ -d kernel/lib ]] || ln -s usr/lib kernel/lib
    build_siw "$release"
    depmod -b kernel "$release"
    echo "$release" >kernel/release

    mv kernel "$lab_kernel"
    rm -r "$lab_cache/partial"
)

# Fetches the kernel unless it is cached. The lock is for labs that start at the same time.
need_kernel() {
    mkdir -p "$lab_cache"
    {
        flock 9
        [[ -d $lab_kernel ]] || fetch_kernel >&2
    } 9>"$lab_cache/lock"
}
