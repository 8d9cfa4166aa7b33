# Bash reads this before the check's command. It is for the check's own shell, and not for the scripts that it starts.
cybernetics_hooks=${BASH_ENV%/*} cybernetics_view=$PWD
BASH_ENV=$CYBERNETICS_BASH_ENV
if [[ -f $BASH_ENV ]]; then . "$BASH_ENV"; else unset BASH_ENV; fi
# Here, since the sandbox may have put folders of its own on that path.
export PYTHONPATH=$cybernetics_hooks/python${PYTHONPATH:+:$PYTHONPATH}
if command -v go >/dev/null; then PATH=$cybernetics_hooks/bin:$PATH; fi

# Maven and Gradle leave their reports in the view, which is about to be thrown away.
cybernetics_keep_reports() {
    local status=$? report
    set +efux
    shopt -u failglob
    for report in "$cybernetics_view"/{.,*,*/*,*/*/*}/{target/*-reports,build/test-results/*}/TEST-*.xml; do
        # Gradle passes without running the tests if its old reports still hold.
        if [[ $report -nt $cybernetics_hooks/haste.json || ($status = 0 && -f $report && $report = */test-results/*) ]]; then
            cat "$report" >>"$cybernetics_hooks/java.xml"
        fi
    done
} 2>/dev/null
for cybernetics_build in {.,*,*/*}/{pom.xml,build.gradle,build.gradle.kts}; do
    if [[ -f $cybernetics_build ]]; then trap cybernetics_keep_reports EXIT; fi
done
