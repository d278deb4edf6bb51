complete -c @program@ -a '(@program@ --complete (commandline -opc)[2..] (commandline -ct | string collect --allow-empty))'
