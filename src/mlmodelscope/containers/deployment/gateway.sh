# Runs HAProxy. With no argument, its configuration is the file beside this script. With the name of a
# service, the configuration is fetched from there, and each change is taken up without closing a connection.
set -euo pipefail

token=$(</run/secrets/token)
[[ $token ]] || { echo "The token secret is empty." >&2; exit 1; }
TOKEN_SHA256=$(printf %s "$token" | sha256sum | cut -c-64)
LINK_KEY=$(</run/secrets/link)
# HAProxy ignores search domains. In Kubernetes, the first is that of this namespace's services.
DOMAIN=$(sed -n 's/^search \([^ ]*\).*/\1/p' /etc/resolv.conf)
# Without these, glibc hands HAProxy's large buffers back to the kernel after every request.
MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=134217728
export TOKEN_SHA256 LINK_KEY DOMAIN MALLOC_MMAP_THRESHOLD_ MALLOC_TRIM_THRESHOLD_

# On SIGTERM, HAProxy would drop what is in flight. On SIGUSR1 it closes each connection after a reply.
proxy=
trap '[[ -z $proxy ]] || { kill -USR1 "$proxy"; wait "$proxy"; }; exit 0' TERM USR1
start() {
    haproxy -W -db -f "$1" &
    proxy=$!
}

if (($# == 0)); then
    start /etc/gateway/haproxy.cfg
    wait "$proxy"
    exit
fi

fetch() {
    timeout 2 bash -c 'exec 3<>"/dev/tcp/$0" && printf "GET / HTTP/1.0\r\n\r\n" >&3 &&
        sed "1,/^\r$/d" <&3' "$1" 2>/dev/null
}

# The last line is a digest of the rest, so it also shows that nothing was cut off. HAProxy answers with it
# on its status port, and it is logged once it does: `deploy` waits for that.
seen= in_force=
while [[ -z $proxy ]] || kill -0 "$proxy"; do
    config=$(fetch "$1/8080") || config=
    stamp=${config: -25}
    if [[ $stamp == "# routes "* && $stamp != "$seen" ]]; then
        seen=$stamp
        echo "$config" >/tmp/fetched.cfg
        if haproxy -c -f /tmp/fetched.cfg; then
            mv /tmp/{fetched,haproxy}.cfg
            if [[ $proxy ]]; then kill -USR2 "$proxy"; else start /tmp/haproxy.cfg; fi
        elif [[ -z $proxy ]]; then
            exit 1
        fi
    elif [[ $in_force != "$seen" && $(fetch 127.0.0.1/8404) == "$seen" ]]; then
        in_force=$seen
        echo "$in_force"
    fi
    sleep 1
done
exit 1
