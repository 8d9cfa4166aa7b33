# Has RSpec record its examples.
unless ENV["CYBERNETICS_NESTED"]
  ENV["CYBERNETICS_NESTED"] = "1"
  RSpec.configuration.fail_fast = true if File.read("#{__dir__}/haste.json").include?('"stops_early": true')
  runner = Process.pid
  at_exit do
    next unless Process.pid == runner

    require "json" # only now, so that Bundler can still choose its version
    RSpec.world.all_examples.select { |example| example.execution_result.status }.each do |example|
      # An example with no title is given one by its matcher, if it gets that far.
      titles = [*example.example_group.parent_groups.reverse.map(&:description), example.metadata[:description_args].first]
      status, error = example.execution_result.status, example.exception
      line = [titles.compact.join(" > "), status == :pending ? :skipped : status, error ? "#{error.class}: #{error.message}" : ""]
      line = line.map { |text| text.to_s.dup.force_encoding("UTF-8").scrub }
      File.write("#{__dir__}/cases", "#{JSON.generate(line)}\n", mode: "a")
    end
  end
end
