# The report as a page. tests/dist/browser.bats opens it in Chromium.

load ../../support/helpers
load ../../support/memory

page_has() {
    local text
    for text; do grep -qF -- "$text" page.html || fail "not on the page: $text"; done
}

@test "the page has the verdict, the plot with failures and marks, the holders and the ranks" {
    shim CUDAFIX_RUN=job RANK=1 "${MEMORY[@]}" leak
    bare LD_PRELOAD="$SHIM" CUDAFIX_RUN=job RANK=0 "$STEPS" start alloc=1G
    "$CUDAFIX" report --format html traces >page.html
    page_has "as in a leak" '<path class="s2"' '<g class="failure"><title>device-memory' "<title>epoch 6</title>" \
        '<td>PyTorch</td><td class="n">68 GiB</td><td class="n">17</td>'
    [[ $(grep -oP '<tr[^>]*><td class="n">\K\d+' page.html | xargs) == "0 1" ]]
    run ! grep -iE 'src=|href=|url\(|@import|<script' page.html
}

@test "it is redacted as Markdown is" {
    cp "$STEPS" bobs_secret
    in_background ./bobs_secret start alloc=40G touch=ready await=x
    shim CUDAFIX_WAIT=0 "$STEPS" start alloc=1G "mark=carol on $(uname -n)" alloc=50G alloc=51G exit=1
    USER=carol "$CUDAFIX" report --format html >page.html
    page_has "USER on HOST" "on host1" "other processes"
    # The number alone may be one of the plot's.
    run grep -ow -e bobs_secret -e carol -e "$(uname -n)" -e "[Pp]id ${background[0]}" -e "$PWD" page.html
    exited 1
}

@test "text from a trace stays text, and wrong figures still give a page" {
    shim "${MEMORY[@]}" leak
    sed -E 's/"(program|message|advice|label|library|function|outcome|name|version)":"/&<b x=\\"\\u001b\&/g' traces/* >hostile
    "$CUDAFIX" report --format html hostile >page.html
    page_has '&#60;b x=&#34;\x1b&#38;epoch 0'
    run ! grep -P '<b |\x1b' page.html
    sed -E 's/"samples":\[/&[],7,["18446744073709551615",-1,-1,"x"],/; s/"start_ns":[0-9]+/"start_ns":-1/' traces/* >wrong
    "$CUDAFIX" report --format html wrong >page.html
    run ! grep -iwE 'nan|inf' page.html
    page_has "</html>"
}

@test "a trace of the first release, and one with no memory, give a page without a plot" {
    shim "$STEPS" init
    for trace in "$TESTS/fixtures/format-1.jsonl" traces; do
        "$CUDAFIX" report --format html "$trace" >page.html
        page_has 'class="verdict' 'id="ranks"'
        run ! grep '<svg' page.html
    done
}
