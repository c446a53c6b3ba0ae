from dqbench.cli import main

main()
