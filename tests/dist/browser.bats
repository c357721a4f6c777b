# The HTML report in a real browser, which is given no network.

load ../support/helpers
load ../support/memory

# measure: has Chromium lay page.html out, and sets output to JSON about what it drew. The page's
# own policy forbids scripts, so this one is in a frame around it.
measure() {
    cat >frame.html <<'PAGE'
<iframe src="page.html" width="1000" height="1400" onload="
    const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    document.body.textContent = JSON.stringify({
        verdict: page.querySelector('.verdict').innerText,
        layers: all('svg > path[class^=s]').map(path => [path.getBBox().height, getComputedStyle(path).fill]),
        failures: all('.failure').length, marks: all('.mark').length,
        rows: all('#holders tr').map(row => row.innerText),
        foreign: all('script, img, b, a, iframe').length,
        requests: this.contentWindow.performance.getEntriesByType('resource').length,
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth})"></iframe>
PAGE
    output=$(chromium --headless --no-sandbox --disable-background-networking --no-proxy-server \
        --host-resolver-rules="MAP * ~NOTFOUND" --allow-file-access-from-files --user-data-dir="$PWD/profile" \
        --dump-dom frame.html 2>log | sed -n 's/.*<body>\(.*\)<\/body>.*/\1/p')
}

@test "Chromium draws the plot and the tables, and a stranger's markup as text" {
    shim "${MEMORY[@]}" leak
    sed -E 's/"(program|message|label|function)":"/&<img src=x><script>document.write(1)<\/script>/g' traces/* >hostile
    "$CUDAFIX" report --format html hostile >page.html
    measure
    holds '"as in a leak" in it["verdict"] and "img src=x" in it["verdict"]' \
        'len({fill for height, fill in it["layers"] if height > 2}) == 3' \
        'it["failures"] == 1 and it["marks"] == 9' '"68 GiB" in it["rows"][1]' \
        'it["foreign"] == it["requests"] == it["overflow"] == 0'
}
